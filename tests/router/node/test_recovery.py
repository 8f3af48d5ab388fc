"""Real processes are killed with signal 9."""

import json
import sqlite3
import subprocess
import threading
import time
from contextlib import suppress

import psutil
import pytest

from benchmarks.faults import recorded, storm
from switchboard.common.errors import SwitchboardError
from switchboard.nodes.dataflow.launcher import DORA
from switchboard.router.journal.reader import History
from switchboard.router.journal.schema import VERSION
from switchboard.router.journal.writer import Journal
from tests.project import TOY, Project, eventually
from tests.scripted_model import ScriptedModel, plan, step


@pytest.fixture(scope="module")
def flow(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("recovery")) as project:
        project.model = model
        yield project.up(["shell"], [TOY], model=model)


def gated(name, **fields):
    """A command that leaves a line in a ledger, and then waits for its gate."""
    return {
        "id": name,
        "run": f"echo x >> {name}.ledger; until [ -e {name}.gate ]; do sleep 0.05; done",
        **fields,
    }


def begin(flow, name, *others, **fields):
    run = flow.run([gated(name, **fields), *others], wait=0)
    eventually((flow.dir / f"{name}.ledger").exists)
    return run["id"]


def times(flow, name):
    return len((flow.dir / f"{name}.ledger").read_text().split())


def approve(flow, id):
    return flow.http.post(f"/api/runs/{id}/approve?wait=120").raise_for_status().json()


def test_the_routers_death_costs_no_work_and_keeps_approvals(flow):
    id = begin(flow, "a", gated("paused", approve=True))
    flow.kill("router")
    flow.write("a.gate", "")
    flow.write("paused.gate", "")
    assert [each["status"] for each in flow.settle(id)["steps"]] == ["succeeded", "waiting"]
    assert approve(flow, id)["status"] == "succeeded"
    assert (times(flow, "a"), times(flow, "paused")) == (1, 1)


def test_a_sub_pipelines_cleanup_outlives_its_file_a_cancel_and_the_router(flow):
    steps = [gated("work"), gated("tidy", always=True), gated("last", always=True, after=["tidy"])]
    file = flow.write("tidy.yaml", json.dumps({"steps": steps}))
    id = flow.run([{"pipeline": "tidy.yaml"}], wait=0)["id"]
    eventually((flow.dir / "work.ledger").exists)
    file.unlink()
    flow.http.post(f"/api/runs/{id}/cancel").raise_for_status()
    eventually((flow.dir / "tidy.ledger").exists)
    flow.kill("router")
    flow.write("tidy.gate", "")
    flow.write("last.gate", "")
    run = flow.settle(id)
    assert [each["status"] for each in run["steps"]] == ["cancelled", "cancelled", "succeeded", "succeeded"]
    assert (run["status"], times(flow, "tidy"), times(flow, "last")) == ("cancelled", 1, 1)


def test_a_half_streamed_plan_resumes_without_repeating_a_step(flow):
    first, second = step("toy.echo", value="one"), step("toy.echo", value="two")
    flow.model.on("plan", plan(first, threading.Event(), second), plan(first, second)).on("answer", "Both.")
    id = flow.run("Echo two things", wait=0)["id"]
    eventually(
        lambda: [each["result"] for each in flow.http.get(f"/api/runs/{id}").json()["steps"]] == ["one"]
    )
    flow.kill("router")
    run = flow.settle(id)
    assert [(each["result"], each["attempts"]) for each in run["steps"]] == [("one", 1), ("two", 1)]


def test_an_agents_death_resends_a_read_and_touches_no_other_agent(flow):
    id = begin(flow, "b", {"agent": "toy", "input": {"op": "hold", "path": str(flow.dir / "b.gate")}})
    flow.kill("toy")
    flow.write("b.gate", "")
    assert [(each["status"], each["attempts"]) for each in flow.settle(id)["steps"]] == [
        ("succeeded", 1),
        ("succeeded", 2),
    ]


def test_a_command_of_unknown_outcome_waits_for_a_person(flow):
    id = begin(flow, "c", retries=5)
    flow.kill("shell")
    assert flow.settle(id)["steps"][0]["wait"]["kind"] == "unknown"
    assert times(flow, "c") == 1
    flow.write("c.gate", "")
    assert (approve(flow, id)["status"], times(flow, "c")) == ("succeeded", 2)


def test_the_client_and_the_observers_come_back_with_nothing_missed_or_repeated(flow):
    endpoint, id = (flow.url, flow.token), begin(flow, "d")
    eventually(lambda: f"{id[:8]} d [shell] started" in flow.log)
    for node in ("client", "record", "status-node"):
        flow.kill(node)
    flow.write("d.gate", "")
    assert flow.settle(id)["status"] == "succeeded"
    assert (flow.url, flow.token) == endpoint
    last = flow.events(id)[-1]["offset"]

    eventually(lambda: recorded(flow) == list(range(1, last + 1)))
    eventually(lambda: f"{id[:8]} - [router] finished" in flow.log)
    assert flow.log.count(f"{id[:8]} d [shell] completed") == 1


def test_a_journal_that_cannot_grow_refuses_new_runs_and_loses_none(flow):
    id = begin(flow, "e", {"run": "echo after", "after": "e"})
    router = psutil.Process(flow.pids()["router"])
    router.rlimit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))
    refused = flow.http.post("/api/runs", json={"pipeline": {"steps": [{"run": "touch refused"}]}})
    assert (refused.status_code, "journal cannot be written" in refused.text) == (507, True)
    flow.write("e.gate", "")
    eventually(lambda: flow.http.get("/api/status").json()["error"])
    router.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    assert flow.settle(id)["answer"]["stdout"] == "after\n"
    assert not (flow.dir / "refused").exists()
    assert list(History(flow.dir).query("PRAGMA integrity_check")) == [("ok",)]


def test_a_second_dataflow_on_the_same_folder_is_refused(flow):
    command = [*DORA, "run", "dataflow.yml"]
    second = subprocess.run(
        command, cwd=flow.dir, env=flow.launcher.environment(), capture_output=True, timeout=120
    )
    assert b"another dataflow is using" in second.stdout + second.stderr
    assert flow.run([{"run": "true"}])["status"] == "succeeded"


def test_the_next_start_resumes_what_a_killed_dataflow_left_and_a_one_off_does_not(flow):
    gate = flow.dir / "f.gate"
    steps = [
        {"id": "read", "agent": "toy", "input": {"op": "hold", "path": str(gate)}},
        gated("f", after="read"),
    ]
    id = flow.run(steps, wait=0)["id"]
    for process in (flow.dora(), *map(psutil.Process, flow.pids().values())):
        with suppress(psutil.NoSuchProcess):  # it has followed dora
            process.kill()
    eventually(lambda: not flow.launcher.running())
    flow.down()
    gate.touch()
    assert flow.cli("run", flow.write("other.yml", "steps: [{run: sleep 0.3}]")).returncode == 0
    assert not (flow.dir / "f.ledger").exists()
    assert (flow.start().settle(id)["status"], times(flow, "f")) == ("succeeded", 1)


def test_random_kills_lose_no_run_and_repeat_no_side_effect(project):
    counts = storm(project, kills=8, runs=80, seed=1)
    assert counts["Succeeded"] + counts["Waiting, outcome unknown"] == counts["Runs"] >= 80
    assert counts["Sandboxed"] and counts["Requests"]


def test_an_idle_dataflow_is_not_taken_for_a_finished_one(project):
    project.up(observers=False, env={"DORA_FINISH_DRAIN_GRACE_SECS": 1})
    time.sleep(7)  # past dora's next health check
    assert project.run([{"question": "Still there?"}])["status"] == "waiting"


def test_a_journal_of_a_later_format_is_left_alone(tmp_path):
    Journal(tmp_path).db.close()
    with sqlite3.connect(tmp_path / ".switchboard/journal.db") as db:
        db.execute(f"PRAGMA user_version = {VERSION + 1}")
    with pytest.raises(SwitchboardError, match="Upgrade Switchboard"):
        Journal(tmp_path)


def test_an_agent_that_crashes_at_every_start_is_named_and_the_others_work(project):
    project.write("crash.py", 'from dora import Node\n\nnode = Node()\nraise SystemExit("register_crash")\n')
    project.up(
        files=[TOY, ("crash.py", {"id": "crash", "path": "python", "args": "crash.py"})], observers=False
    )
    errors = {agent["id"]: agent["error"] for agent in project.http.get("/api/agents").json()}
    assert errors["toy"] is None
    assert "crash" in errors["crash"]
    assert project.run([{"agent": "toy", "input": {"op": "echo", "value": 1}}])["answer"] == 1
