import mmap
import os

import pytest

from switchboard.common.errors import InputError
from switchboard.common.files import fingerprints
from switchboard.common.files.fingerprints import Fingerprints

LARGE = 200_000


def contents(folder, pattern, **options):
    files = Fingerprints(folder, **options)
    return {name: files.content(found) for name, found in files.listing(pattern).items()}


@pytest.fixture
def reads(monkeypatch):
    paths, read = [], fingerprints._read
    monkeypatch.setattr(fingerprints, "_read", lambda path, **how: paths.append(path) or read(path, **how))
    monkeypatch.setattr(fingerprints, "_remembered", {})
    return paths


@pytest.fixture
def settled(monkeypatch, tmp_path):
    """Files count as old at once. Calling it waits for the file system's clock to tick."""
    if not fingerprints._keeps_change_times(tmp_path.stat().st_dev):
        pytest.skip("this file system's files are always read")
    monkeypatch.setattr(fingerprints, "_SETTLED_NS", -(10**9))

    def tick():
        (clock := tmp_path / "clock").touch()
        before = clock.stat().st_ctime_ns
        while clock.stat().st_ctime_ns == before:
            clock.touch()

    return tick


def test_a_folder_stands_for_all_in_it_but_what_using_it_changes(tmp_path):
    for name in ("a", ".hidden", "sub/b", "__pycache__/a.pyc", ".git/index", ".switchboard/journal.db"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "empty").mkdir()
    os.mkfifo(tmp_path / "pipe")
    assert sorted(contents(tmp_path, ".")) == [".hidden", "a", "empty", "pipe", "sub/b"]
    assert list(contents(tmp_path, ".git")) == [".git/index"]


def test_a_link_counts_with_where_it_points_and_what_is_there(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("same")
    (folder := tmp_path / "in").mkdir()
    (folder / "loop").symlink_to(".")
    (folder / "dangling").symlink_to("nowhere")
    (folder / "link").symlink_to("../a")
    seen = [contents(tmp_path, "in")]
    (tmp_path / "a").write_text("else")
    seen.append(contents(tmp_path, "in"))
    (folder / "link").unlink()
    (folder / "link").symlink_to("../b")
    seen.append(contents(tmp_path, "in"))
    (tmp_path / "b").chmod(0o755)
    seen.append(contents(tmp_path, "in"))
    assert len({each["in/link"] for each in seen}) == 4


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("absent.txt", "there is no file or folder absent.txt"),
        ("absent/*.txt", "there is no folder absent"),
        ("dangling", "dangling is a link to nowhere"),
        ("pipe", "pipe is no file and no folder"),
        ("locked", "cannot read locked: Permission denied"),
        (".", "cannot read ./locked: Permission denied"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, pattern, words):
    if "Permission" in words and not os.geteuid():
        pytest.skip("root reads everything")
    (tmp_path / "dangling").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "locked").touch(0)
    with pytest.raises(InputError, match=words):
        contents(tmp_path, pattern)


@pytest.mark.parametrize("pattern", ["../secret", "link", "*", ".", "../*", ".switchboard"])
def test_a_confined_look_stays_in_the_workspace(tmp_path, pattern):
    (tmp_path / "secret").write_text("x")
    (workspace := tmp_path / "workspace" / ".switchboard").mkdir(parents=True)
    (workspace.parent / "link").symlink_to("../secret")
    with pytest.raises(InputError, match=r"outside|inside"):
        contents(workspace.parent, pattern, confined=True)


def test_a_file_that_changed_just_now_is_read_each_time(tmp_path, reads):
    (tmp_path / "a").write_bytes(bytes(LARGE))
    os.utime(tmp_path / "a", (0, 0))
    assert contents(tmp_path, "a") == contents(tmp_path, "a")
    assert len(reads) == 2


def test_a_large_old_file_is_read_once_even_by_a_later_process(tmp_path, reads, settled):
    (tmp_path / "a").write_bytes(bytes(LARGE))
    first = Fingerprints(tmp_path)
    content = first.content_at("a")
    fingerprints._remembered.clear()
    assert contents(tmp_path, "a", known=first.hashes) == {"a": content}
    assert len(reads) == 1


def test_an_edit_of_the_same_size_with_the_old_time_is_seen(tmp_path, reads, settled):
    (file := tmp_path / "a").write_bytes(bytes(LARGE))
    before, old = contents(tmp_path, "a"), file.stat()
    settled()
    file.write_bytes(b"x" * LARGE)
    os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert contents(tmp_path, "a") != before


def test_a_second_write_through_a_memory_map_is_seen(tmp_path, reads, settled):
    (tmp_path / "a").write_bytes(bytes(LARGE))
    with open(tmp_path / "a", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] = 1
        before = contents(tmp_path, "a")
        settled()
        memory[0] = 2
        assert contents(tmp_path, "a") != before
