"""What another user of the machine can do with a dataflow's ports. Under root, that user is `nobody`."""

import json
import re
import subprocess
import sys
import uuid
from pathlib import Path

import httpx
import pytest

from switchboard.common.process.running_nodes import find_nodes
from tests.project import PATIENCE, Project, eventually

AS_THE_CLIENT = """
import logging, os, sys, dora, pyarrow
command = pyarrow.array([sys.argv[1]])
if os.getuid() == 0:
    os.setgroups([]), os.setgid(65534), os.setuid(65534)
dora.Node().send_output("query", command)
os._exit(0)
"""


@pytest.fixture(scope="module")
def flow(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("ports")) as project:
        yield project.up(["shell"], observers=False)


def configs(flow):
    return {node.id: node.spawned.environ()["DORA_NODE_CONFIG"] for node in find_nodes(flow.dir)}


def dataflow_id(flow):
    return find_nodes(flow.dir)[0].dataflow


def processes(flow):
    supervisor = flow.dora().parent()
    return [supervisor, *supervisor.children(recursive=True)]


def start_a_run(config, name):
    command = {
        "command": "start",
        "id": "abcdef123456",
        "pipeline": {"name": name, "steps": [{"run": "true"}]},
    }
    alone = {"DORA_NODE_CONFIG": config, "DORA_ZENOH_MULTICAST": "off"}
    argv = [sys.executable, "-c", AS_THE_CLIENT, json.dumps(command)]
    return subprocess.run(argv, env=alone, capture_output=True, text=True, timeout=PATIENCE)


def test_the_only_ports_are_the_api_and_the_daemons_one_for_each_node(flow):
    sockets = [each for process in processes(flow) for each in process.net_connections("inet")]
    listening = {"{}:{}".format(*each.laddr) for each in sockets if not each.raddr}
    daemons = {re.search(r"socket_addr: (\S+)", config)[1] for config in configs(flow).values()}
    assert listening == daemons | {flow.url.removeprefix("http://")}
    assert all(address.startswith("127.0.0.1:") for address in listening)


def test_the_dataflows_id_is_nowhere_that_others_can_read(flow):
    id = dataflow_id(flow)
    assert not any(id in " ".join(process.cmdline()) for process in processes(flow))
    assert id not in httpx.get(f"{flow.url}/api/status", trust_env=False).text
    state = flow.dir / ".switchboard"
    assert state.stat().st_mode & 0o077 == 0
    files = [Path(file.path) for file in flow.dora().open_files() if id in file.path]
    assert files and all(state in file.parents for file in files)


def test_the_daemon_admits_only_who_knows_that_id(flow):
    id, config = dataflow_id(flow), configs(flow)["client"]
    refused = start_a_run(config.replace(id, str(uuid.uuid4())), "guessed")
    assert "no running dataflow" in refused.stderr and id not in refused.stdout + refused.stderr
    assert start_a_run(config, "known").returncode == 0
    assert [run["title"] for run in eventually(lambda: flow.http.get("/api/runs").json())] == ["known"]
