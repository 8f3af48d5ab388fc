"""Stopping a dataflow that no `switchboard` command started."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from switchboard.common.process.running_nodes import find_nodes
from tests.project import SWITCHBOARD, eventually

# Starts what looks like a router, and says if it is interrupted. With `dying`, its first thread ends,
# which is how a killed program looks until the last one has.
PARENT = """
import ctypes, os, signal, subprocess, sys, threading, time
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
node = {"DORA_NODE_CONFIG": "dataflow_id: flow\\nnode_id: router"}
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], env=node, stdout=subprocess.DEVNULL)
threading.Thread(target=time.sleep, args=[600]).start()
if "dying" in sys.argv:
    ctypes.CDLL(None).pthread_exit(None)
time.sleep(600)
"""


@pytest.fixture
def parent_of_a_node(project):
    started = []

    def start(*arguments):
        options = {"cwd": project.dir, "stdout": subprocess.PIPE, "start_new_session": True}
        started.append(subprocess.Popen([sys.executable, "-c", PARENT, *arguments], **options))
        eventually(lambda: find_nodes(project.dir))
        return started[-1]

    yield start
    for parent in started:
        with parent:
            os.killpg(parent.pid, signal.SIGKILL)
    eventually(lambda: not find_nodes(project.dir))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows such a process as a zombie")
def test_a_daemon_that_is_dying_is_not_asked_to_stop_its_nodes(project, parent_of_a_node):
    daemon = psutil.Process(parent_of_a_node("dora", "daemon", "dying").pid)
    eventually(lambda: daemon.status() == psutil.STATUS_ZOMBIE)
    assert project.launcher._stop_foreign() == ""


def test_a_program_that_has_adopted_a_node_is_not_taken_for_dora(project, parent_of_a_node):
    adopter = parent_of_a_node("run", "app")
    project.launcher._stop_foreign()
    adopter.terminate()
    assert adopter.stdout.read() == b""


def test_down_stops_dora_run(project):
    project.wire(observers=False)
    command = [SWITCHBOARD.removesuffix("switchboard") + "dora", "run", "dataflow.yml"]
    with subprocess.Popen(command, cwd=project.dir, env=project.launcher.environment()) as dora:
        try:
            eventually(lambda: project.pids().keys() == {"router", "client"})
            project.launcher.wait_ready()
            assert project.cli("down").returncode == 0 and project.pids() == {}
            dora.wait(60)
        finally:
            dora.kill()
