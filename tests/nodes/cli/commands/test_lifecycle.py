import json
import signal
from contextlib import suppress

import psutil
import pytest

from tests.project import TOY, eventually

HOLD = "steps: [{id: a, agent: toy, input: {op: hold, path: %s}}]"
SLEEPER = [{"id": "a", "run": "setsid sleep 600 & touch began; wait"}]


def processes_in(project):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * process.cwd().startswith(str(project.dir))
    return found


def test_up_starts_one_dataflow_and_down_leaves_only_the_journal(project):
    project.wire(["shell"], observers=False)
    project.write("nodes/__init__.py", "raise SystemExit('the project hid our package')")
    done = project.cli("up", "--detach")
    assert done.stdout == f"Workbench: {project.url}/#token={project.token}\n"
    assert "already running" in project.cli("up", "--detach").stderr
    nodes = json.loads(project.cli("status", "--json").stdout)["nodes"]
    assert {node["id"] for node in nodes} == {"router", "client", "shell"}
    assert all(node["id"] in psutil.Process(node["pid"]).cmdline() for node in nodes)
    id = project.run(SLEEPER, wait=0)["id"]
    eventually((project.dir / "began").exists)

    assert project.cli("down").returncode == 0
    assert processes_in(project) == []
    assert {path.name for path in project.dir.iterdir()} == {".switchboard", "dataflow.yml", "began", "nodes"}
    assert json.loads(project.cli("status", "--json").stdout)["nodes"] == []
    assert id in project.cli("runs").stdout
    assert json.loads(project.cli("show", id, "--json").stdout)["steps"][0]["id"] == "a"


@pytest.mark.parametrize("victim", ["ctrl-c", "up", "runner", "dora"])
def test_nothing_outlives_the_end_of_any_process_that_runs_the_dataflow(project, victim):
    up = project.wire(["shell"], observers=False).spawn("up")
    assert up.stdout.readline().startswith("Workbench")
    project.run(SLEEPER, wait=0)
    eventually((project.dir / "began").exists)
    dora = project.dora()
    if victim == "ctrl-c":
        up.send_signal(signal.SIGINT)
    else:
        {"up": up, "runner": dora.parent(), "dora": dora}[victim].kill()
    eventually(lambda: not processes_in(project))
    assert "Traceback" not in up.communicate()[1]


def test_up_straight_after_a_kill_resumes_the_run(project):
    project.up(files=[TOY], observers=False)
    id = project.run([{"agent": "toy", "input": {"op": "hold", "path": "go"}}], wait=0)["id"]
    project.dora().kill()
    assert project.cli("up", "--detach").returncode == 0
    project.write("go", "")
    assert project.settle(id)["status"] == "succeeded"


def test_callers_share_a_temporary_dataflow_that_stops_when_the_last_is_killed(project):
    project.wire(files=[TOY], observers=False)
    first, second = (project.spawn("run", project.write(f"{name}.yaml", HOLD % name)) for name in "ab")
    for caller in (first, second):
        eventually(lambda caller=caller: "a started" in caller.stderr.readline())
    pids = project.pids()
    assert project.http.get("/api/status").json()["temporary"]
    project.write("a", "")
    assert first.wait() == 0 and project.pids() == pids
    second.kill()
    eventually(lambda: not processes_in(project))

    # A later command leaves the interrupted run alone.
    project.write("b", "")
    assert project.cli("run", "a.yaml").returncode == 0
    assert processes_in(project) == []
    statuses = [run["status"] for run in json.loads(project.cli("runs", "--json").stdout)]
    assert sorted(statuses) == ["running", "succeeded", "succeeded"]


def test_an_agent_that_exits_before_it_connects_is_unavailable_and_the_others_work(project):
    project.write("crash.py", "import os\nprint('no $LICENCE file', flush=True)\nos._exit(3)")
    project.up(files=[TOY, ("crash.py", {"path": "python", "restart_delay": "0.050"})], observers=False)
    errors = {agent["id"]: agent["error"] for agent in project.http.get("/api/agents").json()}
    assert "no $LICENCE file" in errors["crash"]
    assert project.run([{"agent": "toy", "input": {"op": "echo", "value": 1}}])["answer"] == 1
    done = project.cli("doctor")
    assert done.returncode == 1 and "FAIL  crash" in done.stdout and "ok    toy" in done.stdout


def test_notify_is_a_fault_only_once_it_has_been_set_up(project):
    done = project.wire(["notify"], observers=False).cli("up", "--detach")
    assert (done.returncode, done.stderr) == (0, "")
    assert "unused: no target" in project.cli("status").stdout
    project.write("config.toml", "[notify]\n")
    assert "unavailable: no target" in project.cli("status").stdout


def test_a_dataflow_that_dora_refuses_fails_with_doras_words(project):
    project.wire(nodes=[{"id": "extra", "path": "true", "colour": "blue"}])
    done = project.cli("up", "--detach")
    assert done.returncode == 1 and "unknown field `colour`" in done.stderr
