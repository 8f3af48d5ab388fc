"""Dataflows on dora's own coordinator and daemons, each on free loopback ports."""

import hashlib
import json
import random
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.ports import free_port
from tests.project import ROOT, SWITCHBOARD, TOY, eventually

DORA = SWITCHBOARD.removesuffix("switchboard") + "dora"


class Cluster:
    def __init__(self, project, home):
        coordinator, *self.ports = (str(free_port()) for _ in range(5))
        home.mkdir()
        for name in [name for name in project.env if name.startswith("DORA_")]:
            del project.env[name]  # in place, since the project's launcher shares it
        project.env |= {
            "DORA_COORDINATOR_PORT": coordinator,
            "DORA_ZENOH_MULTICAST": "off",
            "HOME": str(home),
        }
        project.env["PATH"] = f"{DORA.removesuffix('/dora')}:{project.env['PATH']}"
        self.project, self.home = project, home

    def dora(self, *args, wait=True, **env):
        # A file, since what `dora up` leaves running would keep a pipe open.
        with open(self.home / "log", "a+") as log:
            start = log.tell()
            process = subprocess.Popen(
                [DORA, *args], cwd=self.project.dir, env=self.project.env | env, stdout=log, stderr=log
            )
            code = process.wait(300) if wait else None
            log.seek(start)
            return subprocess.CompletedProcess(args, code, log.read())

    def start(self):
        """Fails until every daemon has reached the coordinator."""
        eventually(lambda: self.dora("start", "dataflow.yml", "--detach", "--name=team").returncode == 0)

    def start_on_two_daemons(self):
        """Each is told the other's address. Two that start at once may not learn it from the coordinator."""
        self.dora("coordinator", "--store", "memory", wait=False)
        near, far = (f"127.0.0.1:{port}" for port in self.ports[2:])
        daemons = [(near, far, []), (far, near, ["--machine-id", "far"])]
        for port, (own, other, name) in zip(self.ports, daemons, strict=False):
            link = ["--zenoh-listen", own, "--zenoh-connect", f"tcp/{other}"]
            self.dora("daemon", "--local-listen-port", port, *link, *name, wait=False)
        self.start()

    def stop(self):
        print((self.home / "log").read_text()[-5000:])
        eventually(lambda: not self.kill_all())  # a daemon may restart a node before its own turn comes

    def kill_all(self):
        """The processes that this cluster began alone have its HOME."""
        killed = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    process.kill()
                    killed.append(process)
        return killed


@pytest.fixture
def cluster(project, tmp_path):
    cluster = Cluster(project, tmp_path / "home")
    yield cluster
    cluster.stop()


def test_commands_attach_to_a_dataflow_that_dora_started(project, cluster):
    project.wire(["shell"])
    cluster.dora("up", DORA_DAEMON_LOCAL_LISTEN_PORT=cluster.ports[0])
    cluster.start()
    done = project.cli("run", project.write("p.yaml", "steps: [{id: greeting, run: echo hi}]"))
    assert (done.returncode, done.stdout) == (0, "hi\n")
    status = json.loads(project.cli("status", "--json").stdout)
    assert not status["temporary"] and len(status["nodes"]) == 5
    eventually(lambda: "greeting" in cluster.dora("logs", status["dataflow"], "--node", "status-node").stdout)
    assert project.cli("remove", "record").returncode == 0
    assert cluster.dora("logs", "team", "--node", "status-node").returncode == 0
    assert project.cli("down").returncode == 0 and project.pids() == {}


def test_a_second_daemon_runs_an_agent_in_its_own_folder_and_a_replica_that_shares_the_load(
    project, cluster, tmp_path
):
    (remote := tmp_path / "remote").mkdir()
    (remote / "there.txt").write_text("from afar")
    project.wire(files=[TOY], observers=False)
    assert project.cli("add", "file_op", "--machine", f"far:{remote}").returncode == 0
    cluster.start_on_two_daemons()
    done = project.cli(
        "run", project.write("p.yaml", "steps: [{agent: file_op, input: {op: read, path: there.txt}}]")
    )
    assert done.stdout == "from afar"

    assert project.cli("add", TOY, "--id", "toy_2", "--machine", f"far:{remote}").returncode == 0
    append = {"op": "append", "path": "ledger", "line": "line {{item}}"}
    run = project.run([{"agent": "toy", "input": append, "for_each": list(range(100)), "max_parallel": 100}])
    here, there = ((folder / "ledger").read_text().splitlines() for folder in (project.dir, remote))
    assert run["status"] == "succeeded" and here and there
    assert sorted(here + there) == sorted(f"line {number}" for number in range(100))


def test_a_large_file_crosses_to_a_second_daemon_and_back_and_spares_the_router(project, cluster, tmp_path):
    (remote := tmp_path / "remote").mkdir()
    project.write("in.bin", data := random.Random(0).randbytes(20_000_000))
    project.wire(["file_op", "shell"], observers=False)
    assert project.cli("add", ROOT / "tests/courier_agent.py", "--machine", f"far:{remote}").returncode == 0
    cluster.start_on_two_daemons()
    assert project.cli("run", project.write("p.yaml", "steps: [{run: echo}]")).returncode == 0
    status = Path(f"/proc/{project.pids()['router']}/status")

    def router_bytes(name):
        return int(re.search(rf"{name}:\s*(\d+) kB", status.read_text())[1]) * 1024

    before = router_bytes("VmRSS")
    there, back = "{{step:there.result.files.0}}", "{{step:back.result.files.0}}"
    run = project.run(
        [
            {"id": "read", "agent": "file_op", "input": {"op": "read", "path": "in.bin"}},
            {"id": "there", "agent": "courier", "input": {"data": "{{step:read.result}}", "flip": True}},
            {"id": "back", "agent": "courier", "input": {"data": there, "flip": True}},
            {"id": "copy", "run": f"cp {there} flipped.bin"},
            {"id": "save", "agent": "file_op", "input": {"op": "write", "path": "out.bin", "content": back}},
        ]
    )
    assert run["status"] == "succeeded", run["error"]
    growth = router_bytes("VmHWM") - before
    print(f"The router grew by {growth:,} bytes.")
    assert growth < 2 * len(data)
    assert run["steps"][1]["result"]["seen"] == hashlib.sha256(data).hexdigest()
    assert (project.dir / "out.bin").read_bytes() == data == (project.dir / "flipped.bin").read_bytes()[::-1]
    assert len(json.dumps(project.events(run["id"]))) < 50_000
    assert not list(remote.glob(".switchboard/content/*"))
    assert len(list(project.dir.glob(".switchboard/content/*"))) == 2
    assert project.cli("prune", "--days", "0").returncode == 0
    assert not list(project.dir.glob(".switchboard/content/*"))
