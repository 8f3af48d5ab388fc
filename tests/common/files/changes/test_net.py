import shutil
from random import Random

import pytest

from switchboard.common.files.changes import items
from switchboard.common.files.changes.ledger import Ledger, Record
from switchboard.common.files.changes.net import NetChanges
from switchboard.files import ChangeSet
from tests.trees import LARGE, killed_at, random_changes, scramble, snapshot


class Work:
    """One run's changes to a folder of a project."""

    def __init__(self, project):
        self.root = project / "work"
        self.root.mkdir(parents=True, exist_ok=True)
        self.ledger = Ledger(project)

    def apply(self, changes):
        with self.ledger.locked():
            self.ledger.apply(changes, Record("run", "step"))

    def __getattr__(self, method):
        def change(*arguments):
            getattr(changes := ChangeSet(self.root), method)(*arguments)
            self.apply(changes)

        return change

    def move(self, old, new):
        (changes := ChangeSet(self.root)).put(new, self.root / old)
        changes.remove(old)
        self.apply(changes)

    def undo(self):
        with self.ledger.locked():
            for reversal in NetChanges(self.ledger, "run").reversals:
                self.ledger.apply(reversal, Record("run"))

    def verdicts(self):
        return {file.path: file.reason or file.status for file in NetChanges(self.ledger, "run").files}

    def diff(self):
        return "".join(NetChanges(self.ledger, "run").diffs())


@pytest.fixture
def work(tmp_path):
    return Work(tmp_path / "project")


@pytest.mark.parametrize("seed", range(30))
def test_undo_gives_back_the_first_tree_whenever_a_crash_comes(work, tmp_path, seed):
    scramble(work.root, random := Random(seed), 15)
    first = snapshot(work.root)
    for _ in range(3):
        before = snapshot(work.root)
        changes, after = random_changes(work.root, tmp_path / "copy", random)
        killed_at(random.randrange(80), lambda: work.apply(changes))  # noqa: B023
        killed_at(random.randrange(20), work.ledger.recover)
        work.ledger.recover()
        assert snapshot(work.root) in (before, after)
    diff = work.diff()
    assert bool(diff) == (snapshot(work.root) != first)
    killed_at(random.randrange(80), work.undo)
    work.undo()
    assert snapshot(work.root) == first
    assert set(work.verdicts().values()) <= {"undone"} and work.diff() == diff


def test_appends_keep_only_what_they_add(work):
    (work.root / "log").write_bytes(LARGE)
    for number in range(10):
        work.append("log", b"line %d\n" % number)
        work.write("log", (work.root / "log").read_bytes() + b"rewritten\n")
    assert sum(file.stat().st_size for file in work.ledger.folder("run").glob("undo/*")) < 200
    assert work.diff().endswith("+line 9\n+rewritten\n")
    work.undo()
    assert (work.root / "log").read_bytes() == LARGE


def test_appends_and_rewrites_of_one_file_add_up(work):
    (work.root / "f").write_bytes(b"one\n")
    work.append("f", b"two\n")
    work.write("f", b"new\n")
    work.append("f", b"end\n")
    work.undo()
    assert (work.root / "f").read_bytes() == b"one\n"
    assert work.diff() == "--- a/f\n+++ b/f\n@@ -1 +1,2 @@\n-one\n+new\n+end\n"


def test_what_others_changed_is_refused_and_the_rest_is_put_back(work):
    (work.root / "old").mkdir()
    (work.root / "old/f").touch()
    for path in ("between", "later", "made/f", "plain"):
        work.write(path, b"the run's")
    work.remove("old/f")
    (work.root / "old").rmdir()
    for path in ("between", "later", "made/mine"):
        (work.root / path).write_text("mine")
    work.write("between", b"the run's again")
    work.undo()
    assert work.verdicts() == {
        "between": "Something else changed it between two of the run's steps.",
        "later": "It has changed since.",
        "made": "It holds files that stay.",
        "made/f": "undone",
        "old/f": "Its folder is gone.",
        "plain": "undone",
    }
    assert sorted(snapshot(work.root)) == ["between", "later", "made", "made/mine"]


def test_what_holds_the_earlier_content_of_a_refused_file_stays(work):
    for name in "abz":
        (work.root / name).write_text(f"first {name}")
    work.make_folder("new")
    for old, new in [("b", "new/c"), ("a", "b"), ("z", "y")]:
        work.move(old, new)
    (work.root / "a").write_text("mine")
    work.undo()
    assert work.verdicts() == {
        "a": "It has changed since.",
        "b": "It holds the earlier content of a, which is not put back.",
        "new": "It holds files that stay.",
        "new/c": "It holds the earlier content of b, which is not put back.",
        "y": "undone",
        "z": "undone",
    }
    (work.root / "a").unlink()
    work.undo()
    assert {file.name: file.read_text() for file in work.root.iterdir()} == {n: f"first {n}" for n in "abz"}


def test_a_moved_file_stays_if_its_old_folder_is_gone_even_if_the_run_added_to_it(work):
    (work.root / "d").mkdir()
    (work.root / "d/a").write_text("first")
    work.move("d/a", "b")
    work.append("b", b" and more")
    (work.root / "d").rmdir()
    work.undo()
    assert (work.root / "b").read_text() == "first and more"


def test_a_moved_file_stays_if_it_was_too_large_to_keep(work, monkeypatch):
    monkeypatch.setattr(items, "KEPT_BYTES", 3)
    (work.root / "a").write_text("too long")
    work.move("a", "b")
    work.undo()
    assert (work.root / "b").read_text() == "too long"


def test_an_empty_file_is_not_kept_for_a_refused_one(work):
    (work.root / "a").touch()
    work.move("a", "b")
    (work.root / "a").write_text("mine")
    work.undo()
    assert list(snapshot(work.root)) == ["a"]


def test_a_folder_goes_with_the_caches_that_tools_have_left_in_it(work):
    for folder, cache in {"pkg": "__pycache__", "data": ".cache"}.items():
        work.write(f"{folder}/a.py", b"")
        (work.root / folder / cache).mkdir()
        (work.root / folder / cache / "a").write_text("later")
    work.undo()
    assert sorted(snapshot(work.root)) == ["data", "data/.cache", "data/.cache/a"]
    assert work.verdicts()["pkg"] == "undone"


def test_an_undone_file_is_left_alone_until_the_run_changes_it_again(work):
    work.write("f", b"the run's")
    work.undo()
    (work.root / "f").write_bytes(b"the run's")
    work.undo()
    work.write("f", b"after a retry")
    work.undo()
    assert (work.root / "f").read_bytes() == b"the run's"


def test_a_file_of_which_no_copy_was_kept_is_refused(work, monkeypatch):
    monkeypatch.setattr(items, "KEPT_BYTES", 3)
    (work.root / "f").write_text("too long")
    work.remove("f")
    assert work.verdicts() == {"f": "No copy of it was kept."}


@pytest.mark.parametrize("seed", range(40))
def test_a_write_through_hard_links_is_put_back_or_named(work, tmp_path, seed):
    (work.root / "a").write_text("first")
    (work.root / "b").hardlink_to(work.root / "a")
    (tmp_path / "new").write_text("replaced")
    first, random = snapshot(work.root), Random(seed)
    for number in range(random.randint(1, 3)):
        text = b"%d" % number
        method, *rest = random.choice(
            [("write", text), ("append", text), ("remove",), ("put", tmp_path / "new")]
        )
        getattr(work, method)(random.choice("ab"), *rest)
    is_named = bool(NetChanges(work.ledger, "run").stranded)
    work.undo()
    assert is_named == (snapshot(work.root) != first)


def test_a_copied_project_undoes_its_own_files(work, tmp_path):
    work.write("f", b"new")
    copy = Work(shutil.copytree(tmp_path / "project", tmp_path / "copy"))
    copy.undo()
    assert not snapshot(copy.root) and work.verdicts() == {"f": "undoable"}
