"""Nodes that do not connect, or do not last."""

import shutil
import subprocess
import sys
from collections import Counter

import psutil
import pytest

from switchboard.nodes.dataflow import startup
from switchboard.nodes.dataflow.startup import Startup
from tests.project import TOY, Project, eventually

HANGS = f"""
import pathlib, runpy, time
starts = pathlib.Path(__file__ + ".starts")
with starts.open("a") as file:
    file.write("x")
if len(starts.read_text()) <= %d:
    time.sleep(600)
runpy.run_path({str(TOY)!r}, run_name="__main__")
"""
ECHO = "steps: [{agent: toy, input: {op: echo, value: served}}]"


def test_a_node_that_does_not_connect_is_named_and_restarted_and_the_others_serve(project):
    project.write("once.py", HANGS % 1)
    project.write("always.py", HANGS % 99)
    watcher = {"id": "watcher", "path": "sleep", "args": "600", "inputs": {"init": "router/init"}}
    project.wire(files=["once.py", "always.py"], nodes=[watcher], observers=False)
    done = project.cli("up", "--detach")
    assert done.returncode == 0
    assert "Waiting for 'always', 'watcher' to connect." in done.stderr
    assert "The node 'once' did not connect, and is started again." in done.stderr
    assert "The agent 'always' is unavailable: It was started twice" in done.stderr
    assert "The node 'watcher' is left out." in done.stderr
    assert (project.dir / "always.py.starts").read_text() == "xx"
    assert project.cli("run", project.write("p.yaml", ECHO)).stdout == "served"


@pytest.mark.parametrize(
    ("code", "node", "hung"),
    [
        ("import time; time.sleep(600)", {}, ["slow"]),
        ("import time; time.sleep(600)", {"startup_timeout": 900}, []),
        ("while True: pass", {}, []),
    ],
)
def test_only_a_node_that_sleeps_unannounced_is_taken_for_hung(tmp_path, code, node, hung):
    watch = Startup(tmp_path / "log", {"slow": node}, Counter(), lambda pid: pid)
    with subprocess.Popen(
        [sys.executable, "-c", f"print(flush=True)\n{code}"], stdout=subprocess.PIPE
    ) as slow:
        try:
            slow.stdout.readline()
            if "sleep" in code:
                eventually(lambda: psutil.Process(slow.pid).status() == psutil.STATUS_SLEEPING)
            (tmp_path / "log").write_text(f"12:00:00 DEBUG slow: spawned node with pid {slow.pid}\n")
            for _ in range(60):
                watch.look()
        finally:
            slow.kill()
    assert watch.hung == hung


def test_a_build_is_named_and_is_no_hang(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(startup, "_NOTICE_SECONDS", 0)
    watch = Startup(tmp_path / "log", {}, Counter(), lambda pid: pid)
    (tmp_path / "log").write_text("own: INFO     running build command: `make` in /somewhere\n")
    for _ in range(500):
        watch.look()
    assert not (watch.hung or watch.failures)
    assert "Waiting for the build of 'own'." in capsys.readouterr().out


def test_a_client_that_exits_at_every_start_is_reported_in_its_own_words(project):
    project.write("bad.py", "from dora import Node\nnode = Node()\nraise SystemExit('no port for me')")
    file = project.wire(observers=False).dir / "dataflow.yml"
    file.write_text(
        file.read_text().replace("switchboard-node\n    args: client", "python\n    args: bad.py")
    )
    done = project.cli("up", "--detach")
    assert (done.returncode, "The client exits at every start: no port for me" in done.stderr) == (1, True)
    assert not project.launcher.running()


def test_a_command_in_a_copy_never_reaches_the_original(project, tmp_path):
    project.up(files=[TOY], observers=False).write("p.yaml", ECHO)
    with Project(shutil.copytree(project.dir, tmp_path / "copy")) as copy:
        # The client is the last to start, which leaves the copied endpoint in place for longest.
        copy.write(
            "late.py",
            "from switchboard.common.link import connect\nconnect()\nimport time\ntime.sleep(1)\n"
            "from switchboard.nodes.client.main import main\nmain()",
        )
        file = copy.dir / "dataflow.yml"
        file.write_text(file.read_text().replace("args: client", "args: late.py"))
        assert copy.cli("run", "p.yaml").stdout == "served"
        assert "p.yaml" in copy.cli("runs").stdout
        assert copy.token != project.token
    assert project.http.get("/api/runs").json() == []
