"""An approved change is made only to what was shown."""

import os
import random

import pytest

from switchboard.agents.file_op import agent
from switchboard.common.protocol.messages import OutdatedError, running_step
from tests.steps import Step


def approve(folder, **input):
    """Previews a change now, and returns a function that makes it."""
    step = Step(agent, folder, approved=Step(agent, folder).preview(**input).state)

    def make():
        token = running_step.set(step.message.context)
        try:
            return step(**input)
        finally:
            running_step.reset(token)

    return make


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def relink(link, target):
    link.unlink()
    link.symlink_to(target)


@pytest.fixture
def folder(tmp_path):
    for name in ("a/deep", "b"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("a/text", "a/deep/text", "b/text"):
        (tmp_path / name).write_text("".join(f"line {number}.\n" for number in range(20)))
    (tmp_path / "binary").write_bytes(b"\0one")
    (tmp_path / "link").symlink_to("a")
    return tmp_path


WRITE, DELETE = {"op": "write", "content": "new"}, {"op": "delete", "recursive": True}
EDIT = {"op": "edit", "path": "a/text", "old": "line 0.", "new": "first"}


@pytest.mark.parametrize(
    "input, meddle",
    [
        (WRITE | {"path": "new"}, lambda at: (at / "new").write_text("")),
        (WRITE | {"path": "a/text"}, lambda at: (at / "a/text").chmod(0o755)),
        (WRITE | {"path": "binary"}, lambda at: (at / "binary").write_bytes(b"\0two")),
        (WRITE | {"path": "link/text"}, lambda at: relink(at / "link", "b")),
        (EDIT, lambda at: os.truncate(at / "a/text", 100)),
        (DELETE | {"path": "link"}, lambda at: relink(at / "link", "b")),
        (DELETE | {"path": "a"}, lambda at: (at / "a/deep/.new").touch()),
        (DELETE | {"path": "a"}, lambda at: (at / "a/deep/text").write_text("other")),
        ({"op": "mkdir", "path": "link/new"}, lambda at: relink(at / "link", "b")),
    ],
)
def test_a_change_is_made_only_to_what_was_shown(folder, input, meddle):
    assert Step(agent, folder).preview(**input).diff
    make = approve(folder, **input)
    meddle(folder)
    before = tree(folder)
    with pytest.raises(OutdatedError):
        make()
    assert tree(folder) == before
    approve(folder, **input)()
    assert tree(folder) != before


def test_every_changing_action_has_a_preview():
    assert all(each.action.previews for each in agent.handlers.values() if each.action.risk == "write")


def test_a_folder_to_delete_is_listed(folder):
    assert "\n-a/deep/text\n" in Step(agent, folder).preview(**DELETE, path="a").diff


@pytest.mark.parametrize("seed", range(20))
def test_edits_approved_together_land_in_any_order_until_someone_else_writes(folder, seed):
    rng, file = random.Random(seed), folder / "a/text"
    numbers = rng.sample(range(20), 6)
    edits = [approve(folder, **EDIT | {"old": f"line {each}.", "new": f"LINE {each}."}) for each in numbers]
    landing = rng.randint(0, len(edits))
    for make in edits[:landing]:
        make()
    file.write_text(file.read_text() + "by hand\n")
    for make in edits[landing:]:
        with pytest.raises(OutdatedError):
            make()
    assert file.read_text().count("LINE") == landing


def test_an_edit_of_every_place_does_not_reach_one_that_another_edit_added(folder):
    adding = approve(folder, **EDIT | {"new": "line 5."})
    everywhere = approve(folder, **EDIT | {"old": "line 5.", "all": True})
    adding()
    with pytest.raises(OutdatedError):
        everywhere()


@pytest.mark.parametrize(
    "text, first, second",
    [
        ("a=on\nb\na=off\n", ("on\nb\na=off", "off\nb\na=on"), "a=on"),
        ("ab a-b", ("b a-", " a"), "ab"),
        ("ab", ("ab", "ab!"), "ab"),
    ],
)
def test_an_edit_waits_again_if_another_touched_its_match(tmp_path, text, first, second):
    (tmp_path / "f").write_text(text)
    touching = approve(tmp_path, op="edit", path="f", old=first[0], new=first[1])
    touched = approve(tmp_path, op="edit", path="f", old=second, new="new")
    touching()
    with pytest.raises(OutdatedError):
        touched()


@pytest.mark.parametrize("seed", range(20))
def test_edits_that_only_move_each_others_matches_all_land(tmp_path, seed):
    rng, text = random.Random(seed), "a\nbc\nda\nbc\nd"
    (tmp_path / "f").write_text(text, newline=rng.choice(["\n", "\r\n"]))
    changes = [approve(tmp_path, op="append", path="f", content="")]
    for old in ("a", "b", "c\nd"):
        new = rng.choice(["", "X", "Y\nZZZ"])
        changes.append(approve(tmp_path, op="edit", path="f", old=old, new=new, all=True))
        text = text.replace(old, new)
    for make in rng.sample(changes, len(changes)):
        make()
    assert (tmp_path / "f").read_text() == text


def test_an_append_is_bound_only_to_the_real_path(folder):
    grown, moved = (approve(folder, op="append", path="link/text", content="end\n") for _ in range(2))
    (folder / "a/text").write_text("logged\n")
    grown()
    assert (folder / "a/text").read_text() == "logged\nend\n"
    relink(folder / "link", "b")
    with pytest.raises(OutdatedError):
        moved()


def test_an_empty_file_is_shown_as_made_or_deleted(tmp_path):
    step = Step(agent, tmp_path)
    assert step.preview(op="write", path="f", content="").diff == "Creates the empty file f.\n"
    (tmp_path / "f").touch()
    assert step.preview(op="delete", path="f").diff == "Deletes the empty file f.\n"
