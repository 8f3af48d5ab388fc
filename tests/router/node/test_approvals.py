"""An approval holds for the change that was shown, on a real dataflow."""

import json
import os
import re
import shlex
from itertools import count
from pathlib import Path

import pytest

from tests.project import Project
from tests.terminal import Terminal

NUMBERS = count()


@pytest.fixture(scope="module")
def flow(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("approvals")) as project:
        project.write(".env", "API_KEY=made-up-key-of-an-edit\n")
        yield project.up(["file_op"], files=[Path(__file__).with_name("notes_agent.py")], observers=False)


@pytest.fixture
def file(flow):
    return flow.write(f"file-{next(NUMBERS)}.txt", "one\ntwo\n")


def step(id, file, op="write", **input):
    return {"id": id, "agent": "file_op", "approve": True, "input": {"op": op, "path": file.name, **input}}


def start(flow, *steps):
    run = flow.run(list(steps))
    assert run["status"] == "waiting"
    return run["id"]


def approve(flow, run, step="", wait=30, headers=None, **body):
    path = f"/api/runs/{run}{step and f'/steps/{step}'}/approve"
    return flow.http.post(path, params={"wait": wait}, json=body, headers=headers)


def diff(flow, run, step):
    return flow.http.get(f"/api/runs/{run}/steps/{step}/diff").json()


def add_line(file, line="added"):
    file.write_text(f"{file.read_text()}{line}\n")


def test_an_approval_is_refused_once_for_each_change_since_the_announcement(flow, file):
    run = start(flow, step("w", file, content="new\n"))
    for line in ("added", "more"):
        add_line(file, line)
        refused = approve(flow, run)
        assert refused.status_code == 409 and f"\n-{line}\n" in refused.json()["detail"]
    assert file.read_text() == "one\ntwo\nadded\nmore\n"
    assert approve(flow, run).json()["status"] == "succeeded" and file.read_text() == "new\n"


def test_a_refused_approval_that_is_sent_again_is_refused_again(flow, file):
    run = start(flow, step("w", file, content="new\n"))
    add_line(file)
    statuses = [approve(flow, run, headers={"Idempotency-Key": run}).status_code for _ in range(2)]
    assert statuses == [409, 409]


def test_a_version_is_good_only_for_what_it_showed(flow, file):
    run = start(flow, step("w", file, content="new\n"))
    seen = diff(flow, run, "w")["version"]
    add_line(file)
    assert [approve(flow, run, "w", version=seen).status_code for _ in range(2)] == [409, 409]
    assert approve(flow, run, "w", version=diff(flow, run, "w")["version"]).json()["status"] == "succeeded"


def test_a_file_that_was_only_saved_again_needs_no_second_look(flow, file):
    run = start(flow, step("w", file, content="new\n"))
    os.replace(flow.write("saved-again", file.read_text()), file)
    assert approve(flow, run).json()["status"] == "succeeded"


@pytest.mark.parametrize("agent, op", [("file_op", "write"), ("notes", "keep")])
def test_a_change_between_approval_and_write_makes_the_step_wait_again(flow, file, agent, op):
    run = start(flow, step("w", file, op, content="new\n") | {"agent": agent})
    flow.http.post("/api/pause").raise_for_status()
    try:
        approve(flow, run, wait=0).raise_for_status()
        add_line(file)
    finally:
        flow.http.post("/api/resume")
    [waiting] = flow.settle(run)["steps"]
    assert "changed after it was approved" in waiting["wait"]["message"]
    assert file.read_text() == "one\ntwo\nadded\n"
    assert approve(flow, run).json()["status"] == "succeeded" and file.read_text() == "new\n"


@pytest.mark.parametrize("at_once", [True, False])
def test_edits_of_one_file_that_were_shown_together_all_land(flow, file, at_once):
    edits = [step(word, file, "edit", old=word, new=word.upper()) for word in ("one", "two")]
    run = start(flow, *edits, step("end", file, "append", content="three\n"))
    versions = {id: diff(flow, run, id)["version"] for id in ("one", "two", "end")}
    for id, version in [("", None)] if at_once else versions.items():
        done = approve(flow, run, id, version=version).json()
    assert done["status"] == "succeeded" and file.read_text() == "ONE\nTWO\nthree\n"


def test_a_write_does_not_erase_an_edit_that_was_approved_with_it(flow, file):
    run = start(flow, step("e", file, "edit", old="one", new="ONE"), step("w", file, content="new\n"))
    seen = diff(flow, run, "w")["version"]
    approve(flow, run, "e").raise_for_status()
    assert "-ONE" in approve(flow, run, "w", version=seen).json()["detail"]


def test_an_agents_own_request_is_bound_too(flow):
    file = flow.write(".profile", "one\n")
    write = {"op": "write", "path": ".profile", "content": "new\n"}
    call = {"name": "create_task", "arguments": {"agent": "file_op", "input": write}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    flow.http.post("/mcp", json=request, headers={"Accept": "application/json, text/event-stream"})
    run = flow.http.get("/api/runs").json()[0]["id"]
    assert "can run code" in approve(flow, run).json()["steps"][0]["wait"]["message"]
    add_line(file)
    assert "-added" in approve(flow, run).json()["detail"]
    assert approve(flow, run).json()["status"] == "succeeded" and file.read_text() == "new\n"


def test_an_edit_is_refused_if_the_file_changed_and_keeps_its_secrets(flow, file):
    read = {"id": "r", "agent": "file_op", "input": {"op": "read", "path": ".env"}}
    run = start(flow, read, step("w", file, content="{{step:r.result}}") | {"after": "r"})
    shown = flow.settle(run)["steps"][1]["wait"]["template"]
    assert shown["content"] == "API_KEY=[redacted:API_KEY]\n"
    edit = shown | {"content": shown["content"] + "{{step:r.result}}"}
    add_line(file)
    assert [approve(flow, run, input=edit).status_code for _ in range(2)] == [409, 200]
    assert file.read_text() == "API_KEY=made-up-key-of-an-edit\n{{step:r.result}}"
    assert "made-up-key" not in str(flow.events(run))


def test_the_command_shows_the_new_diff_and_then_approves(flow, file):
    run = start(flow, step("w", file, content="new\n"))
    add_line(file)
    refused = flow.cli("approve", run)
    assert refused.returncode == 2 and "\n-added\n" in refused.stderr
    assert flow.cli("approve", run).returncode == 0


def test_what_was_announced_outlasts_a_restart(flow, file):
    run = start(flow, step("w", file, content="new\n"))
    flow.down()
    add_line(file)
    flow.start()
    assert [approve(flow, run).status_code for _ in range(2)] == [409, 200]
    assert file.read_text() == "new\n"


def test_an_approved_step_that_a_restart_held_up_is_checked_again(flow, file):
    untouched = flow.write("untouched.txt", "old\n")
    run = start(flow, step("w", file, content="new\n"), step("u", untouched, content="new\n"))
    flow.http.post("/api/pause").raise_for_status()
    approve(flow, run, wait=0).raise_for_status()
    flow.down()
    add_line(file)
    flow.start()
    assert [each["status"] for each in flow.settle(run)["steps"]] == ["waiting", "succeeded"]
    assert file.read_text() == "one\ntwo\nadded\n"


def test_many_appends_to_a_new_file_take_one_approval(flow):
    lines = [f"{number}\n" for number in range(200)]
    run = start(flow, step("a", flow.dir / "many.txt", "append", content="{{item}}") | {"for_each": lines})
    assert approve(flow, run).json()["status"] == "succeeded"
    assert sorted((flow.dir / "many.txt").read_text().splitlines(keepends=True)) == sorted(lines)


def printed_command(output):
    return shlex.split(re.search(r"`switchboard (approve [^`]+)`", output)[1])


def test_the_printed_command_approves_the_diff_above_it_and_no_other(flow, file):
    run = start(flow, step("w", file, content="new\n"))
    add_line(file)
    command = printed_command(flow.cli("show", run).stdout)
    add_line(file, "more")
    refused = flow.cli(*command)
    assert refused.returncode == 2 and refused.stderr.count("-more") == 1
    assert flow.cli(*printed_command(refused.stderr)).returncode == 0 and file.read_text() == "new\n"


def racing_editor(flow, file):
    """The file changes while the person edits."""
    script = flow.write("editor.sh", f"""echo "{{op: write, path: {file.name}, content: mine}}" > "$1"\n""")
    add_line(script, f"echo added >> '{file}'")
    return {"VISUAL": f"sh '{script}'", "TMPDIR": str(flow.dir)}


def test_a_refused_edit_is_saved(flow, file):
    run = start(flow, step("w", file, content="draft"))
    refused = flow.cli("approve", run, "--edit", env=racing_editor(flow, file))
    assert refused.returncode == 2 and "-added" in refused.stderr
    saved = Path(re.search(r"saved in (\S+)\. ", refused.stderr)[1])
    assert flow.cli("approve", run, "--input", saved.read_text()).returncode == 0
    assert file.read_text() == "mine"


@pytest.mark.parametrize("at_prompt", [True, False])
def test_a_refused_edit_is_offered_again_on_a_terminal(flow, file, at_prompt):
    write, env = step("w", file, content="draft"), racing_editor(flow, file)
    if at_prompt:
        terminal = Terminal(flow, "run", flow.write("p.yaml", json.dumps({"steps": [write]})), env=env)
        terminal.expect("for this run: ", then="e")
    else:
        terminal = Terminal(flow, "approve", start(flow, write), "--edit", env=env)
    shown = terminal.expect("[e]dit it again: ", then="y")
    assert "-added" in shown and "content: mine" in shown
    terminal.expect("succeeded")
    assert terminal.exit_code() == 0 and file.read_text() == "mine"


def test_a_prompt_for_several_steps_names_those_approved_before_a_refusal(flow, file):
    steps = [step("a", flow.dir / "first.txt", content="new"), step("b", file, content="new")]
    terminal = Terminal(flow, "run", flow.write("p.yaml", json.dumps({"steps": steps})))
    terminal.expect("[o]ne by one: ")
    add_line(file)
    terminal.expect("", then="y")
    shown = terminal.expect("for this run: ", then="y")
    assert "Approved so far: a." in shown and "-added" in shown
    terminal.expect("succeeded")
    assert terminal.exit_code() == 0
