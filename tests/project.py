"""A project folder with a real dataflow in it, driven as a user drives one."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx

from switchboard.common.process.running_nodes import find_nodes
from switchboard.nodes.dataflow.launcher import Launcher
from switchboard.nodes.dataflow.sources import nodes_for
from switchboard.nodes.dataflow.wiring import Dataflow, bundled_file

ROOT = Path(__file__).parents[1]
TOY = ROOT / "tests" / "toy_agent.py"
SWITCHBOARD = str(Path(sys.executable).with_name("switchboard"))
PATIENCE = 180  # seconds; only a failing test waits that long


def eventually(check, timeout=PATIENCE):
    """Polls until `check` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if value := check():
                return value
            problem = f"it last gave {value!r}"
        except (AssertionError, httpx.TransportError) as error:
            problem = repr(error)
        assert time.monotonic() < deadline, f"Still not true after {timeout} s: {problem}"
        time.sleep(0.05)


class Project:
    def __init__(self, folder):
        self.dir = Path(folder).resolve()
        self.dir.mkdir(parents=True, exist_ok=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("SWITCHBOARD_")}
        self.env["DORA_ZENOH_MULTICAST"] = "off"
        self.launcher = Launcher(self.dir, self.env)
        self._cleanup = ExitStack()
        self._http = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self.launcher.log_tail(60))  # pytest shows it when the test has failed
        self.down()

    def write(self, name, text):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def wire(self, agents=(), files=(), model=None, env=None, observers=True, nodes=(), dataflow=None):
        """Writes dataflow.yml and sets the environment, without starting anything.

        `agents` are built-in ids; the embedded model's node runs only if "model" is among them.
        `files` are agents' files, or `(file, options)`: `(TOY, {"id": "toy_2"})` is a replica, and other
        options are keys of the node, such as `env`. `nodes` are whole nodes, as dicts.
        `dataflow` is the text of a hand-written file, used in place of the bundled one.
        """
        flow = Dataflow(dataflow or bundled_file().read_text())
        if dataflow is None:
            kept = {"router", "client", *agents, *(["status-node", "record"] if observers else [])}
            assert kept <= flow.nodes.keys(), f"Not built in: {kept - flow.nodes.keys()}"
            for id in [id for id in flow.nodes if id not in kept]:
                flow.remove(id)
        for entry in files:
            file, options = entry if isinstance(entry, tuple) else (entry, {})
            for node in nodes_for(self.dir / file, self.dir, **options):
                flow.add(node)
        for node in nodes:
            flow.add(node)
        flow.save(self.dir)
        if model is not None:
            self.env.update(model.env)
        self.env.update({name: str(value) for name, value in (env or {}).items()})
        return self

    def up(self, *args, **options):
        """Wires the project as `wire` does, and starts it."""
        return self.wire(*args, **options).start()

    def start(self):
        """Starts the dataflow that the folder holds. It also ends if the test process is killed."""
        self._cleanup.enter_context(self.launcher.lease("up.lock"))
        self.launcher.up("up.lock")
        return self

    def down(self):
        self.launcher.down()
        self._cleanup.close()
        self._http = None

    def restart(self):
        self.down()
        return self.start()

    @property
    def log(self):
        """All that dora and the nodes have printed."""
        return (self.dir / ".switchboard" / "dora.log").read_text(errors="replace")

    @property
    def url(self):
        return self.launcher.api.endpoint()["url"]

    @property
    def token(self):
        return self.launcher.api.endpoint()["token"]

    @property
    def http(self):
        if self._http is None:
            headers = {"Authorization": f"Bearer {self.token}"}
            client = httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE + 30, trust_env=False)
            self._http = self._cleanup.enter_context(client)
        return self._http

    def run(self, work, wait=PATIENCE, **body):
        """Starts a list of steps, a pipeline or a request. Returns the run when it ends or waits."""
        if isinstance(work, str):
            body["query"] = work
        else:
            body["pipeline"] = {"steps": work} if isinstance(work, list) else work
        response = self.http.post("/api/runs", params={"wait": wait}, json=body)
        assert response.is_success, f"{response.status_code}: {response.text}"
        return response.json()

    def settle(self, run_id):
        """The run once it has ended or waits, across any node's restart."""

        def settled():
            response = self.http.get(f"/api/runs/{run_id}", params={"wait": 10})
            return response.is_success and (run := response.json())["status"] != "running" and run

        return eventually(settled)

    def events(self, run_id):
        """The run's events so far."""
        last = self.http.get(f"/api/runs/{run_id}").raise_for_status().json()["seq"]
        events = []
        with self.http.stream("GET", f"/api/runs/{run_id}/events") as response:
            for line in response.iter_lines():
                if line.startswith("data:"):
                    events.append(json.loads(line[5:]))
                    if events[-1]["seq"] >= last:
                        break
        return events

    def cli(self, *args, input="", env=None):
        """Runs `switchboard ARGS` in the project, with no terminal."""
        options = {"input": input, "capture_output": True, "timeout": PATIENCE * 2}
        return subprocess.run([SWITCHBOARD, *map(str, args)], **self._options(env), **options)

    def spawn(self, *args, env=None, **options):
        """Starts `switchboard ARGS` in the background."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([SWITCHBOARD, *map(str, args)], **self._options(env), **pipes | options)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process

    def _options(self, env):
        return {"cwd": self.dir, "env": self.env | (env or {}), "encoding": "utf-8"}

    def pids(self):
        return {node.id: node.process.pid for node in find_nodes(self.dir)}

    def dora(self):
        return find_nodes(self.dir)[0].spawned.parent()

    def kill(self, node_id):
        """`kill -9` of a node. Returns its pid at once; `settle` and `eventually` outlast the restart."""
        node = eventually(lambda: [node for node in find_nodes(self.dir) if node.id == node_id])[0]
        node.process.kill()
        return node.process.pid
