"""macOS does not show the environment of its own programs. Here, psutil is made to do the same."""

import os
import signal
import subprocess
import sys
import uuid
from contextlib import suppress

import psutil
import pytest

from switchboard.common.process.reaper import MARK, end_trees
from switchboard.common.process.running_nodes import find_nodes

PYTHON = f"{sys.executable} -c 'import time; print(flush=True); time.sleep(600)'"


@pytest.fixture(autouse=True, params=["empty", "denied"])
def hidden(request, monkeypatch):
    show = psutil.Process.environ

    def environ(process):
        if process.name() not in ("sh", "sleep"):
            return show(process)
        if request.param == "denied":
            raise psutil.AccessDenied(process.pid)
        return {}

    monkeypatch.setattr(psutil.Process, "environ", environ)


@pytest.fixture
def start(tmp_path):
    """Starts a script in a session of its own, and waits for its first lines."""
    started = []

    def start(script, lines=1, **env):
        options = {"cwd": tmp_path, "env": os.environ | env, "start_new_session": True}
        started.append(shell := subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, **options))
        for _ in range(lines):
            shell.stdout.readline()
        return shell

    yield start
    for shell in started:
        with shell, suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


def test_a_shell_and_its_programs_end_with_the_one_that_shows_the_mark(start):
    mark = uuid.uuid4().hex
    marked, stranger = start(f"sleep 600 & {PYTHON}; sleep 600", **{MARK: mark}), start(f"{PYTHON}; true")
    end_trees([], mark)
    assert marked.communicate(timeout=20)[0] == b""  # all that held the pipe have ended
    assert stranger.poll() is None


def test_a_node_that_a_shell_runs_is_found(start, tmp_path):
    def node(id):
        return f'DORA_NODE_CONFIG="dataflow_id: flow\nnode_id: {id}"'

    start(f"""{node("router")} {PYTHON} & {node("mine")} sh -c "{PYTHON}; true" & wait""", lines=2)
    found = {node.id: node.process.name() for node in find_nodes(tmp_path)}
    assert found.keys() == {"router", "mine"} and found["mine"] == "sh"
