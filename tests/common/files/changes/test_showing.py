import subprocess
from random import Random

import pytest

from switchboard.common.files.changes import items, showing
from switchboard.common.files.changes.change_set import ChangeSet


def diff(folder, before, after):
    (folder / "f").write_bytes(before)
    (changes := ChangeSet(folder)).write("f", after)
    return changes.diff()


@pytest.mark.parametrize(
    "before, after, shown",
    [
        (b"a\r\n", b"a\n", "-a␍\n+a\n"),
        (b"a\n", b"\xef\xbb\xbfa\n", "Changes the encoding of f from UTF-8 to UTF-8 with a BOM.\n"),
        (b"\0", b"\0\1", "Replaces f, of 1 bytes, with 2 bytes, which cannot be shown as text.\n"),
        (b"line\n" * 20_000, b"line\n" * 20_000 + b"more\n", " line\n+more\n"),
        (b"", b"#!/bin/sh\nrm -rf notes #\0\n", "+rm -rf notes #␀\n"),
    ],
    ids=["line ends", "encoding", "binary", "grown", "stray NUL"],
)
def test_no_change_of_content_is_invisible(tmp_path, before, after, shown):
    assert diff(tmp_path, before, after).endswith(shown)


@pytest.mark.parametrize("seed", range(5))
def test_scattered_edits_of_a_long_file_are_shown_alone_and_exactly(tmp_path, seed):
    dice = Random(seed)
    old = [dice.choice([b"}\n", b"line %d\n" % number]) for number in range(8000)]
    new = old.copy()
    for start in dice.choices(range(7900), k=40):
        new[start : start + dice.randrange(4)] = [b"new\n"] * dice.randrange(4)
    shown = diff(tmp_path, b"".join(old), b"".join(new))
    assert shown.count("\n") < 1000
    subprocess.run(["git", "apply", "--unidiff-zero"], input=shown.encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_bytes() == b"".join(new)


def test_gits_own_files_come_last_and_its_objects_are_counted(tmp_path):
    changes = ChangeSet(tmp_path)
    for path in (f".git/objects/ab/{'0' * 38}", f".git/objects/cd/{'1' * 38}", ".git/HEAD", "a"):
        changes.write(path, b"")
    assert changes.diff().splitlines() == [
        "Creates the empty file a.",
        "Creates the empty file .git/HEAD.",
        "Adds git objects to .git: 2.",
    ]


def test_renames_modes_links_and_odd_names_are_put_in_words(tmp_path):
    (root := tmp_path / "work").mkdir()
    for file in (root / "old", root / "run.sh", tmp_path / "same", tmp_path / "tool"):
        file.write_text("text")
        file.chmod(0o644)
    (tmp_path / "tool").chmod(0o755)
    (tmp_path / "link").symlink_to("run.sh")
    changes = ChangeSet(root)
    changes.remove("old")
    for path, source in {"new\n+x": "same", "run.sh": "tool", "go": "link"}.items():
        changes.put(path, tmp_path / source)
    assert changes.diff().splitlines() == [
        "Creates the link go, which leads to run.sh.",
        "Renames old to 'new\\n+x'.",
        "Changes the mode of run.sh from 644 to 755.",
    ]


def test_a_diff_that_is_too_long_says_so_and_still_names_every_file(tmp_path, monkeypatch):
    monkeypatch.setattr(showing, "DIFF_CHARS", 400)
    changes = ChangeSet(tmp_path)
    for name in "abcde":
        changes.write(name, b"line\n" * 1000)
    shown = changes.diff()
    assert shown.count("more characters of this file") == 4
    assert shown.endswith("Creates e, of 5,000 bytes. The diff has no room for its text.\n")


def test_a_file_that_is_too_large_to_keep_is_named_as_such(tmp_path, monkeypatch):
    monkeypatch.setattr(items, "KEPT_BYTES", 3)
    assert diff(tmp_path, b"long", b"new").endswith("No copy is kept of f, so this cannot be undone.\n")
