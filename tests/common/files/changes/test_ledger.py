import errno
import itertools
import os
import time
from random import Random

import pytest

from switchboard.common.errors import InputError
from switchboard.common.files.changes.change_set import ChangeSet, StaleError
from switchboard.common.files.changes.ledger import Ledger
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
