"""Crashes while files change, and undo, on one real dataflow."""

import fcntl
import json
import os
import signal
import sys
from contextlib import contextmanager

import pytest

from switchboard import Client, InputError
from tests.project import Project, eventually
from tests.trees import LARGE, snapshot


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("undo")) as project:
        yield project.up(["file_op", "shell"], observers=False)


@pytest.fixture
def work(project, request):
    (folder := project.dir / request.node.name).mkdir()
    (folder / "notes").write_bytes(b"one\r\n")
    (folder / "notes").chmod(0o640)
    return folder


def file_op(id, op, path, after=(), **input):
    return {"id": id, "agent": "file_op", "after": list(after), "input": {"op": op, "path": path, **input}}


def statuses(project, run):
    return [event["status"] for event in project.events(run["id"])]


@contextmanager
def killed_as_it_opens(project, node, file):
    """A lease stalls whoever opens the file for writing, so the kill comes at a known point."""
    if sys.platform != "linux":
        pytest.skip("leases are Linux's")
    with file.open() as leased:
        fcntl.fcntl(leased, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        yield
        eventually(lambda: fcntl.fcntl(leased, fcntl.F_GETLEASE) == fcntl.F_UNLCK)
        assert (project.dir / ".switchboard/applying.json").exists()
        project.kill(node)


def test_undo_puts_back_what_a_failed_run_changed_and_names_what_it_cannot(project, work):
    (work / "old").mkdir(0o750)
    (work / "old/link").symlink_to("../notes")
    first = snapshot(work)
    steps = [
        file_op("edit", "edit", "notes", old="one", new="uno"),
        file_op("add", "append", "notes", ["edit"], content="two\n"),
        {"for_each": ["a", "b"]} | file_op("each", "write", "new/{{item}}", content="x"),
        file_op("drop", "delete", "old", recursive=True),
        {"id": "check", "after": ["add", "each", "drop"], "run": "false"},
    ]
    run = project.run(steps, workspace=str(work))
    assert run["status"] == "failed" and snapshot(work) != first
    undone = project.cli("undo", "last")
    assert undone.returncode == 0 and snapshot(work) == first
    assert "-one\n+uno\n+two\n" in undone.stdout and "Step check (shell) cannot be undone" in undone.stdout
    assert "already undone" in project.cli("undo", run["id"]).stdout
    assert statuses(project, run).count("undone") == 1
    assert json.loads(project.cli("show", "last", "--json").stdout)["id"] == run["id"]

    project.http.post(f"/api/runs/{run['id']}/retry", params={"wait": 60}).raise_for_status()
    assert (work / "notes").read_bytes() == b"uno\r\ntwo\r\n" and (work / "new/b").exists()


def test_an_undo_is_bound_to_what_was_shown(project, work):
    steps = [file_op(name, "write", name, content="new") for name in ("notes", "other")]
    route = f"/api/runs/{project.run(steps, workspace=str(work))['id']}"
    shown = project.http.get(f"{route}/changes").json()
    assert [(file["change"], file["status"]) for file in shown["files"]] == [
        ("changed", "undoable"),
        ("created", "undoable"),
    ]
    as_model = {"Authorization": f"Bearer {project.launcher.api.endpoint()['mcp_token']}"}
    assert project.http.post(f"{route}/undo", headers=as_model).status_code == 401
    (work / "notes").write_text("mine")
    assert project.http.post(f"{route}/undo", json={"version": shown["version"]}).status_code == 409
    assert (work / "other").exists()
    undone = project.cli("undo", "last", "--json")
    assert undone.returncode == 1 and json.loads(undone.stdout)["restored"] == ["other"]
    assert os.listdir(work) == ["notes"] and (work / "notes").read_text() == "mine"


def test_a_named_step_gets_the_undone_files_of_those_before_it(project, work):
    steps = [
        file_op(id, "write", id, after, content="x") for id, after in (("a", []), ("b", ["a"]), ("c", []))
    ]
    route = f"/api/runs/{project.run(steps, workspace=str(work))['id']}"
    project.http.post(f"{route}/undo").raise_for_status()
    project.http.post(f"{route}/retry", params={"wait": 60}, json={"step": "b"}).raise_for_status()
    assert sorted(file.name for file in work.iterdir()) == ["a", "b", "notes"]


def test_a_program_sees_the_changes_and_undoes_them(project, work):
    first = snapshot(work)
    with Client(project.dir) as client:
        run = client.run({"steps": [file_op("add", "append", "notes", content="two\n")]}, workspace=work)
        shown = client.changes(run)
        assert "+two" in shown["files"][0]["diff"]
        with pytest.raises(InputError, match="no longer as they were shown"):
            client.undo(run, version="older")
        assert client.undo("last", version=shown["version"])["restored"] == ["notes"]
    assert snapshot(work) == first


def test_a_run_is_undone_only_once_it_has_ended(project, work):
    steps = [file_op("make", "mkdir", "made"), {"id": "wait", "after": ["make"], "question": "Go on?"}]
    route = f"/api/runs/{project.run(steps, workspace=str(work))['id']}"
    assert project.http.post(f"{route}/undo").status_code == 409
    project.http.post(f"{route}/cancel", params={"wait": 60}).raise_for_status()
    assert project.http.post(f"{route}/undo").json()["restored"] == ["made"]


@pytest.mark.parametrize("point", ["before", "after"])
def test_a_step_that_is_killed_while_it_applies_takes_effect_once(project, work, point):
    run = project.run(
        [file_op("add", "append", "notes", content="two\n") | {"approve": True}], workspace=str(work)
    )
    record = project.write(f".switchboard/runs/{run['id']}/changes.jsonl", "")
    with killed_as_it_opens(project, "file_op", work / "notes" if point == "before" else record):
        project.http.post(f"/api/runs/{run['id']}/approve").raise_for_status()
    [added] = project.settle(run["id"])["steps"]
    assert (added["status"], added["attempts"], added["result"]) == (
        "succeeded",
        2,
        "Appended 5 bytes to notes.",
    )
    assert (work / "notes").read_bytes() == b"one\r\ntwo\r\n"


def test_a_command_and_its_undo_are_finished_after_a_kill(project, work):
    (work / "log").write_bytes(LARGE)
    first = snapshot(work)
    command = {"id": "command", "run": "echo a > a; echo more >> log; rm notes; echo z > z"}
    run = project.run([command], author="model", workspace=str(work))
    with killed_as_it_opens(project, "shell", work / "log"):
        project.http.post(f"/api/runs/{run['id']}/approve").raise_for_status()
    assert project.settle(run["id"])["status"] == "succeeded"
    assert sorted(os.listdir(work)) == ["a", "log", "z"] and (work / "log").read_bytes() == LARGE + b"more\n"

    with killed_as_it_opens(project, "router", work / "log"):
        undoing = project.spawn("undo", run["id"])
    said = undoing.communicate()[0]
    assert said.endswith("Put back 4 paths.\n") and "cannot be undone" not in said
    assert snapshot(work) == first and statuses(project, run).count("undone") == 1


def test_prune_frees_what_was_kept(project, work):
    project.run([file_op("drop", "delete", "notes")], workspace=str(work))
    project.http.post("/api/prune", params={"days": 0}).raise_for_status()
    eventually(lambda: not [*project.dir.glob(".switchboard/content/*"), *project.dir.glob(".*/runs/*/undo")])


def test_undo_needs_no_running_dataflow(project, work):
    project.run([file_op("drop", "delete", "notes")], workspace=str(work))
    project.down()
    try:
        assert project.cli("undo", "last").returncode == 0 and (work / "notes").read_bytes() == b"one\r\n"
    finally:
        project.start()
