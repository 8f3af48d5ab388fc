import pytest

from switchboard.nodes.client.triggers.own_outputs import spells

DROPPED = ["report-2.txt", "report (1).txt", "report-final.txt", "report2.txt", "b.txt", "cat1.txt", "7.txt"]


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
