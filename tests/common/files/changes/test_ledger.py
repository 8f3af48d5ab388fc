import errno
import itertools
import os
import subprocess
import time
from pathlib import Path
from random import Random

import pytest

from switchboard.common.errors import InputError
from switchboard.common.files.changes import applying, items, watch
from switchboard.common.files.changes.change_set import ChangeSet, StaleError
from switchboard.common.files.changes.ledger import Ledger, Record
from switchboard.common.files.changes.net import NetChanges
from switchboard.common.protocol.messages import Report
from switchboard.common.sdk.changes import StepChanges
from tests.trees import LARGE, killed_at, random_changes, scramble, snapshot


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path))
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def step():
    return StepChanges("run", "step", 1, Report())


def writing(root, **contents):
    changes = ChangeSet(root)
    for path, data in contents.items():
        changes.write(path, data)
    return changes


def interrupt(changes, monkeypatch):
    """Leaves the intent on disk, and nothing of it made."""
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("switchboard.common.files.changes.applying.make", raise_interrupt)
        step().apply(changes)


def raise_interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("seed", range(15))
def test_changes_give_the_tree_that_they_were_taken_from(root, seed):
    scramble(root, random := Random(seed), 15)
    changes, wanted = random_changes(root, root.with_name("copy"), random)
    diff = changes.diff()
    assert bool(diff) == bool(changes) == (wanted != snapshot(root))
    step().hold(changes, {"exit": 0})
    held, note = step().held()
    assert (held.diff(), held.state, note) == (diff, changes.state, {"exit": 0})
    step().apply(held)
    assert snapshot(root) == wanted and step().held() is None


def test_a_kill_at_every_point_leaves_all_of_a_change_or_none(root):
    for call in itertools.count():
        (work := root / str(call)).mkdir()
        (work / "log").write_bytes(b"one\n")
        (work / "old").mkdir()
        (work / "twin").write_bytes(b"old text")
        (root / f"{call}.twin").hardlink_to(work / "twin")
        changes, first = writing(work, old=b"a file now", twin=b"new"), snapshot(work)
        changes.append("log", b"two\n")
        changes.write("new/file", b"x")
        was_killed = killed_at(call, lambda: step().apply(changes))  # noqa: B023
        Ledger().recover()
        applied = [record for record in Ledger().records("run") if record.root == f"work/{call}"]
        contents = {path: content for path, (_, content) in snapshot(work).items()}
        if applied:
            assert len(applied) == 1 and not applied[0].error
            whole = {
                "log": b"one\ntwo\n",
                "old": b"a file now",
                "twin": b"new",
                "new": False,
                "new/file": b"x",
            }
            assert contents == whole and (root / f"{call}.twin").read_bytes() == b"new"
        else:
            assert snapshot(work) == first
        if not was_killed:
            break
    assert applied and call > 20


@pytest.mark.parametrize(
    "left, finished",
    [(b"one\ntw", b"one\ntwo\n"), (b"one\nx\n", b"one\nx\ntwo\n"), (b"one\nx\ntwo\ny\n",) * 2],
)
def test_an_interrupted_append_is_made_once(root, monkeypatch, left, finished):
    (root / "log").write_bytes(b"one\n")
    (changes := ChangeSet(root)).append("log", b"two\n")
    interrupt(changes, monkeypatch)
    (root / "log").write_bytes(left)
    Ledger().recover()
    assert (root / "log").read_bytes() == finished


def test_a_file_that_was_half_overwritten_is_finished(root, monkeypatch):
    (root / "f").write_bytes(b"old old old")
    interrupt(writing(root, f=b"new new"), monkeypatch)
    (root / "f").write_bytes(b"new old old")
    Ledger().recover()
    assert (root / "f").read_bytes() == b"new new"


def test_what_a_person_saved_after_the_crash_is_not_overwritten(root, monkeypatch):
    (root / "f").write_bytes(b"old")
    interrupt(writing(root, f=b"new", g=b"new"), monkeypatch)
    (root / "f").write_bytes(b"the person's")
    Ledger().recover()
    assert [(root / name).read_bytes() for name in "fg"] == [b"the person's", b"new"]
    assert "something else changed f" in next(Ledger().records("run")).error


def test_a_change_that_fails_part_way_is_taken_back(root, monkeypatch):
    def replace(draft, place, real=os.replace):
        if place == root / "z":
            raise OSError(errno.ENOSPC, "No space left on device")
        real(draft, place)

    scramble(root, Random(1), 15)
    first = snapshot(root)
    changes, _ = random_changes(root, root.with_name("copy"), Random(2))
    changes.write("z", b"last")
    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(InputError, match=r"^z: No space left on device\.$"):
        step().apply(changes)
    assert len(changes.paths) > 1 and snapshot(root) == first and not list(Ledger().records("run"))


@pytest.mark.parametrize(
    "meddle, stale",
    [
        (lambda root: (root / "d/f").write_text("mine"), ["d/f"]),
        (lambda root: (root / "d/f").chmod(0o700), ["d/f"]),
        (lambda root: (root / "gone/mine").touch(), ["gone"]),
        (lambda root: (root / "d").rename(root / "e") and (root / "d").symlink_to("e"), ["d/f", "d/new"]),
    ],
)
def test_a_stale_change_set_changes_nothing(root, meddle, stale):
    for folder in ("d", "gone"):
        (root / folder).mkdir()
    (root / "d/f").write_text("old")
    changes = writing(root, **{"d/f": b"new", "d/new": b"new"})
    changes.remove("gone")
    step().hold(changes)
    meddle(root)
    meddled = snapshot(root)
    with pytest.raises(StaleError) as caught:
        step().apply(changes)
    assert caught.value.paths == stale and snapshot(root) == meddled


def while_drafting(name, command, root, monkeypatch):
    """Runs a shell command once, when the file's draft is written and not yet in its place."""
    pending = [command]

    def set_mode(place, mode, real=applying._set_mode):
        if pending and place == applying._draft_of(root / name):
            shell(pending.pop(), root)
        real(place, mode)

    monkeypatch.setattr(applying, "_set_mode", set_mode)


def shell(command, folder):
    subprocess.run(["sh", "-ec", command], cwd=folder, check=True)


@pytest.mark.parametrize("is_settled", [True, False])
@pytest.mark.parametrize(
    "command, stale",
    [
        ("echo mine >> m", "m"),
        ("echo mine >> z", "z"),
        ("printf new > z", "z"),
        ("chmod 700 z", "z"),
        ("rm z", "z"),
        ("echo mine > new", "new"),
        ("echo mine >> twin", "shared"),
        ("printf more >> tailed", "tailed"),
        ("mkdir -m 700 unmade", "unmade"),
        ("chmod 700 opened", "opened"),
        ("rmdir used", "used/f"),
    ],
)
def test_an_edit_made_while_changes_are_applied_stays_and_they_are_taken_back(
    root, monkeypatch, command, stale, is_settled
):
    monkeypatch.setattr(watch, "is_settled", lambda status: is_settled)
    wanted = root.with_name("wanted")
    wanted.mkdir()
    for folder in (root, wanted):
        (folder / "tailed").write_bytes(LARGE)
        shell(
            "echo 0 | tee a gone m shared z; ln shared twin; mkdir -m 755 used; mkdir -m 750 opened", folder
        )
    changes = writing(root, **dict.fromkeys(["a", "m", "new", "shared", "unmade/f", "used/f", "z"], b"new"))
    changes.write("tailed", LARGE + b"more")
    changes.put("opened", root / "used")
    changes.remove("gone")
    while_drafting("m", command, root, monkeypatch)
    with pytest.raises(StaleError) as caught:
        step().apply(changes)
    shell(command, wanted)
    assert caught.value.paths == [stale] and snapshot(root) == snapshot(wanted)
    assert not list(Ledger().records("run"))


@pytest.mark.parametrize("edited", ["d/a", "d/new"])
def test_what_is_written_while_its_folder_is_removed_stays(root, monkeypatch, edited):
    def unlink(path, real=Path.unlink, **options):
        real(path, **options)
        if path == root / "d/z":
            (root / edited).write_text("mine")

    shell("mkdir d; touch d/a d/z", root)
    (changes := ChangeSet(root)).remove("d")
    monkeypatch.setattr(Path, "unlink", unlink)
    with pytest.raises(StaleError):
        step().apply(changes)
    assert (root / edited).read_text() == "mine" and (root / "d/z").exists()


def test_an_edit_on_top_of_half_applied_changes_fails_them_and_outlasts_an_undo(root, monkeypatch):
    shell("echo 0 | tee a z", root)
    while_drafting("z", "echo mine | tee -a a z", root, monkeypatch)
    with pytest.raises(InputError, match=r"^z changed meanwhile\. a could not be put back") as caught:
        step().apply(writing(root, a=b"1\n", z=b"1\n"))
    assert not isinstance(caught.value, StaleError)
    assert [(root / name).read_text() for name in "az"] == ["1\nmine\n", "0\nmine\n"]
    assert [(file.path, file.status) for file in NetChanges(Ledger(), "run").files] == [("a", "refused")]


def test_an_edit_made_during_an_undo_stays(root, monkeypatch):
    shell("echo 0 | tee a z", root)
    step().apply(writing(root, a=b"1\n", z=b"1\n"))
    while_drafting("a", "echo mine >> z", root, monkeypatch)
    with Ledger().locked(), pytest.raises(StaleError):
        Ledger().apply(*NetChanges(Ledger(), "run").reversals, Record("run"))
    assert [(root / name).read_text() for name in "az"] == ["1\n", "1\nmine\n"]


def test_an_edit_made_while_interrupted_changes_are_finished_stays(root, monkeypatch):
    interrupt(writing(root, a=b"new", m=b"new", z=b"new"), monkeypatch)
    while_drafting("a", "printf mine > m", root, monkeypatch)
    Ledger().recover()
    assert [(root / name).read_text() for name in "amz"] == ["new", "mine", "new"]
    assert "something else changed m" in next(Ledger().records("run")).error


def test_a_file_whose_status_is_unchanged_is_hashed_once_to_be_replaced(root, monkeypatch):
    (root / "f").write_text("old")
    changes, read = writing(root, f=b"new"), []
    monkeypatch.setattr(watch, "is_settled", lambda status: True)
    monkeypatch.setattr(items, "chunks_of", lambda path: read.append(path) or [path.read_bytes()])
    step().apply(changes)
    assert read == [root / "f"]


def test_a_command_that_starts_while_a_folder_is_filled_finds_it_with_its_mode(root, monkeypatch):
    while_drafting("d/f", "ls -ld d > ../seen", root, monkeypatch)
    step().apply(writing(root, **{"d/f": b"new"}))
    assert root.with_name("seen").read_text().startswith("drwxr-xr-x")


def test_removing_one_name_of_a_file_does_not_make_the_others_stale(root):
    shell("echo 0 > a; ln a b; ln a c", root)
    changes = writing(root, c=b"new")
    for name in "ab":
        changes.remove(name)
    step().apply(changes)
    assert list(snapshot(root)) == ["c"]


def test_a_file_that_changed_after_a_time_is_stale_since_then(root):
    (root / "f").write_text("old")
    changes = writing(root, f=b"new")
    assert changes.touched_since((root / "f").stat().st_ctime_ns) == ["f"]
    assert changes.touched_since(time.time_ns() + 10**9) == []


def test_a_diff_whose_start_is_gone_is_stale(root):
    (root / "f").write_text("old")
    changes = writing(root, f=b"new")
    (root / "f").write_text("another's")
    with pytest.raises(StaleError, match="f changed meanwhile"):
        changes.diff()


def test_two_change_sets_may_make_the_same_folder(root):
    for changes in [writing(root, **{f"out/{name}": b"x"}) for name in "ab"]:
        step().apply(changes)
    assert [len(record.changes) for record in Ledger().records("run")] == [2, 1]


@pytest.mark.parametrize("added", [b"new", LARGE + b"more"], ids=["replaced", "grown"])
def test_a_file_that_is_put_keeps_its_time_and_spares_other_names(root, tmp_path, added):
    (tmp_path / "cached").write_bytes(LARGE)
    (root / "f").hardlink_to(tmp_path / "cached")
    (tmp_path / "new").write_bytes(added)
    os.utime(tmp_path / "new", (1000, 1000))
    (changes := ChangeSet(root)).put("f", tmp_path / "new")
    step().apply(changes)
    assert (tmp_path / "cached").read_bytes() == LARGE
    assert ((root / "f").read_bytes(), (root / "f").stat().st_mtime) == (added, 1000)


@pytest.mark.parametrize("path", ["../f", "/f", "a//f", ".switchboard/f", "link/f"])
def test_no_change_leaves_the_root(root, tmp_path, path):
    (root / "link").symlink_to(tmp_path)
    (tmp_path / "source").touch()
    with pytest.raises(InputError):
        ChangeSet(root).put(path, tmp_path / "source")
