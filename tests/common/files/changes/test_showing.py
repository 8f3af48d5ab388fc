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
    ],
    ids=["line ends", "encoding", "binary", "grown"],
)
def test_no_change_of_content_is_invisible(tmp_path, before, after, shown):
    assert diff(tmp_path, before, after).endswith(shown)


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
