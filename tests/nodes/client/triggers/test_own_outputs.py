from pathlib import Path

import pytest

from switchboard.nodes.client.triggers import own_outputs
from switchboard.nodes.client.triggers.places import Place

DROPPED = ["report-2.txt", "report (1).txt", "report-final.txt", "report2.txt", "b.txt", "cat1.txt", "7.txt"]


def spells(command, path, source="in/report.txt", cwd=".", project=Path("/project")):
    return own_outputs.spells(command, path, source, Place((project / path).parent, project / cwd))


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat in/report.txt > in/all.txt", "all.txt"),
        ('f=in/report.txt; head -2 "$f" > "${f%.txt}.out.txt" 2>&1', "report.out.txt"),
        ('f=in/report.txt; cp "$f" "$f.bak.txt"', "report.txt.bak.txt"),
        ('cp in/report.txt "in/copy-$(basename in/report.txt)"', "copy-report.txt"),
        ("cp in/report.txt in/out$RANDOM.txt", "out20817.txt"),
        ("cp in/report.txt in/out-$(date +%F).txt", "out-2027-01-02.txt"),
        ("for f in in/report.txt; do espeak -f $f -w ${f%.*}.mp3; done", "report.mp3"),
        ("pdftoppm -png in/report.txt in/page-%d.png", "page-12.png"),
        ("ls in/*.txt; cp in/report.txt in/done", "done/report.txt"),
    ],
)
def test_a_command_spells_its_output_and_no_name_that_a_person_might_drop(command, output):
    assert spells(command, f"in/{output}", "in/report.txt")
    assert [name for name in DROPPED if spells(command, f"in/{name}", "in/report.txt")] == []


@pytest.mark.parametrize(
    ("source", "other"), [("scan-7.pdf", "scan-8.pdf"), ("a1.txt", "a2.txt"), ("1.md", "2.md")]
)
def test_the_next_file_of_a_series_is_no_output(source, other):
    assert not spells(f"ocr in/{source} > out/{source}", f"in/{other}", f"in/{source}")


@pytest.mark.parametrize(
    "command",
    [
        "cp in/report.txt archive/all.txt",
        'for f in in/*; do cat "$f"; done >"./archive/all.txt"',
        "cp in/report.txt /srv/archive/all.txt",
        "cp in/report.txt all.txt",
        "cd in && cp report.txt ../archive/all.txt",
        "tool --out=in/old/all.txt",
        "open('archive/all.txt', 'w')",
    ],
)
def test_a_name_under_another_folder_is_not_spelt(command):
    assert not spells(command, "in/all.txt")


@pytest.mark.parametrize("stem", ["report", "report (1)", "早 报"])
def test_a_piece_of_a_name_counts_only_under_its_folder(stem):
    command, source = f"cp in/{stem}.txt done/{stem}_final.txt", f"in/{stem}.txt"
    assert not spells(command, f"in/{stem}_final.txt", source)
    assert spells(command, f"done/{stem}_final.txt", source)


@pytest.mark.parametrize(
    "command",
    [
        "date > archive/all.txt; date > data/in/all.txt",
        "date > /project/data/in/all.txt",
        "date > data/old/../in/all.txt",
        "cd data && date > in/all.txt",
        "cd data/in && date > ./all.txt",
        'cd "$d/old"; date > ../all.txt',
        'date > "$d"/all.txt',
        'date > "data/$d/all.txt"',
        "date > $(dirname $f)/all.txt",
        "date > ~/link/all.txt",
        "tool --folder data/in --name all.txt",
        "tool -odata/in/all.txt",
        "open(folder + '/all.txt', 'w')",
        "date > tmp/all.txt; mv tmp/all.txt data/in/",
        'date > tmp/all.txt; mv tmp/* "$d"',
    ],
)
def test_a_name_whose_folder_may_be_the_files_own_is_spelt(command):
    assert spells(command, "data/in/all.txt")


def test_a_folder_is_known_from_the_steps_cwd_through_a_link_and_with_a_space(tmp_path):
    (tmp_path / "link").symlink_to("in")
    assert spells("date > link/all.txt", "in/all.txt", project=tmp_path)
    assert spells("date > ../all.txt", "in/all.txt", cwd="in/old")
    assert not spells("date > ../all.txt", "in/all.txt", cwd="in")
    assert spells("date > 'my files/all.txt'", "my files/all.txt")
