"""Starts, finds and stops a project's dataflow.

Locks in the state folder say what runs, since a lock ends with its holder however that dies:
`runner.lock` is the runner's and holds its pid, `router.lock` is the router's, and every command that is
using the dataflow shares `callers.lock`.
"""

import fcntl
import json
import os
import signal
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from common.errors import InputError, SwitchboardError
from common.paths import STATE, project_dir, state_dir, try_lock
from nodes.cli.api import Api, Unreachable, route

if TYPE_CHECKING:
    from subprocess import Popen

LOG = "dora.log"
REFUSAL = "switchboard gives up: "  # in the log, before the runner's reason
# -P keeps the project's folder, which may have a `nodes/` of its own, off sys.path.
DORA = [
    sys.executable,
    "-P",
    "-c",
    "import sys, dora_cli; sys.argv[0] = 'dora'; sys.exit(dora_cli.py_main())",
]
_DYING_SECONDS = 3  # what is left of a killed dataflow is gone by then
_READY_SECONDS = 600  # a first start may build an agent's environment


class Launcher:
    def __init__(self, project: Path, environ: Mapping[str, str] = os.environ) -> None:
        self.project = project
        self.environ = environ
        self.state = project / STATE
        self.api = Api(project, self.running)
        self._runner: Popen[bytes] | None = None

    def running(self) -> bool:
        if self._held("runner.lock") or self._held("router.lock"):
            return True
        from common.processes import find_nodes

        return bool(find_nodes(self.project))  # begun by `dora start`, and its router is just starting

    def environment(self) -> dict[str, str]:
        path = self.environ.get("PATH", os.defpath)
        inherited = ("SWITCHBOARD_TEMPORARY", "DORA_NODE_CONFIG")
        return {name: value for name, value in self.environ.items() if name not in inherited} | {
            "PATH": f"{os.path.dirname(sys.executable)}{os.pathsep}{path}",
            "SWITCHBOARD_CALLER_PATH": path,
            "SWITCHBOARD_PROJECT": str(self.project),
            "DORA_ZENOH_MULTICAST": "off",
            "PYTHONUNBUFFERED": "1",
            "NO_COLOR": "1",
            "RUST_BACKTRACE": "0",
        }

    def up(self, lease: str = "") -> None:
        """Starts the dataflow and waits until it is ready. With a lease, it ends when that is given up."""
        deadline = time.monotonic() + _DYING_SECONDS
        while not self._start(lease):
            if time.monotonic() > deadline:
                raise InputError("A dataflow is already running in this folder. `switchboard down` stops it.")
            time.sleep(0.05)
        try:
            self.wait_ready()
        except BaseException:
            self.down()
            raise

    @contextmanager
    def attached(self) -> Iterator[Api]:
        """The running dataflow, or a temporary one that stops when its last caller has left."""
        with self.lease("callers.lock") as lease:
            try:
                self.wait_ready(or_start=True)
                yield self.api
            finally:
                if self._runner_fields()[1:] == ["callers.lock"]:
                    with suppress(BlockingIOError):
                        fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        self.down()

    @contextmanager
    def lease(self, name: str) -> Iterator[int]:
        with open(state_dir(self.project) / name, "a") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            yield file.fileno()

    def wait_ready(self, other_than: str = "", or_start: bool = False) -> None:
        deadline = time.monotonic() + _READY_SECONDS
        while not self._ready(other_than):
            if or_start:
                or_start = not self._start("callers.lock")
            elif not self.running():
                _, refused, reason = self.log_tail(1000).partition(REFUSAL)
                if refused:
                    raise InputError(reason)
                raise SwitchboardError(
                    f"The dataflow stopped as it started. From its log:\n{self.log_tail()}"
                )
            if time.monotonic() > deadline:
                raise SwitchboardError(f"The dataflow did not get ready. From its log:\n{self.log_tail()}")
            time.sleep(0.05)

    def down(self) -> bool:
        """Stops the dataflow and waits for its end. False if there was none."""
        if not self.running():
            return False
        if not self._signal(signal.SIGTERM):
            self._stop_foreign()
        deadline = time.monotonic() + 30
        while self.running():
            if time.monotonic() > deadline:
                raise SwitchboardError("The dataflow did not stop. `switchboard status` lists its processes.")
            time.sleep(0.02)
        self.exit_code()
        return True

    def exit_code(self) -> int:
        """Waits for the runner, if this launcher started it."""
        return self._runner.wait() if self._runner else 0

    def status(self) -> dict[str, Any]:
        # Until a router runs, endpoint.json is an earlier dataflow's, and its port may be anyone's.
        if not self._held("router.lock"):
            raise Unreachable("The router is not running.")
        return dict(self.api.once("GET", route("status")))

    def restart(self, build: bool) -> None:
        """Starts the nodes of the current dataflow.yml in place of the running ones."""
        before = self.api.get(route("status"))["dataflow"]
        if not self._signal(signal.SIGHUP):
            if build:  # across machines, dora fails a build that has nothing to do
                self._dora("build", "dataflow.yml")
            name = self._stop_foreign(restarting=True)
            self._dora("start", "dataflow.yml", "--detach", *[f"--name={name}"] * bool(name))
        self.wait_ready(other_than=before)

    def log_tail(self, lines: int = 30) -> str:
        with suppress(FileNotFoundError):
            text = (self.state / LOG).read_text(encoding="utf-8", errors="replace")
            return "\n".join([line for line in text.splitlines() if line.strip()][-lines:])
        return "See `dora logs`."

    def _start(self, lease: str) -> bool:
        import subprocess

        lock = None
        while lock is None:  # a command that looks whether the lock is held holds it for a moment
            if self.running():
                return False
            lock = try_lock(state_dir(self.project) / "runner.lock")
        try:
            os.ftruncate(lock, 0)
            (self.state / LOG).unlink(missing_ok=True)
            with open(self.state / LOG, "ab") as log:
                command = [sys.executable, "-P", "-m", "nodes.cli.runner", str(self.project)]
                self._runner = subprocess.Popen(
                    [*command, str(self.state / lease)] if lease else command,
                    cwd=self.project,
                    env=self.environment()
                    | ({"SWITCHBOARD_TEMPORARY": "1"} if lease == "callers.lock" else {}),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock],
                    start_new_session=True,
                )
            os.write(lock, f"{self._runner.pid} {lease}".encode())
        finally:
            os.close(lock)
        return True

    def _ready(self, other_than: str = "") -> bool:
        with suppress(Unreachable):
            status = self.status()
            return bool(status["ready"]) and status["dataflow"] != other_than
        return False

    def _held(self, name: str) -> bool:
        try:
            with open(self.state / name) as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    def _runner_fields(self) -> list[str]:
        return (self.state / "runner.lock").read_text().split() if self._held("runner.lock") else []

    def _signal(self, number: int) -> bool:
        if fields := self._runner_fields():
            with suppress(ProcessLookupError):
                os.kill(int(fields[0]), number)
        return bool(fields)

    def _stop_foreign(self, restarting: bool = False) -> str:
        """A daemon may run other dataflows too, but `dora run` runs only this one. Gives its name, if any."""
        from common.processes import find_nodes

        for node in find_nodes(self.project)[:1]:
            if (parent := node.process.parent()) and "daemon" in parent.cmdline():
                listed = map(json.loads, self._dora("list", "--format", "json").splitlines())
                name = next((each["name"] for each in listed if each["uuid"] == node.dataflow), "")
                self._dora("stop", node.dataflow)
                return str(name or "")
            if restarting:
                raise SwitchboardError("dataflow.yml is saved. Start `dora run` again to use it.")
            if parent and "run" in parent.cmdline():
                parent.send_signal(signal.SIGINT)
        return ""

    def _dora(self, *args: str) -> str:
        import subprocess

        done = subprocess.run(
            [*DORA, *args], cwd=self.project, env=self.environment(), capture_output=True, errors="replace"
        )
        if done.returncode:
            raise SwitchboardError(f"`dora {' '.join(args)}` failed:\n{done.stderr.strip()}")
        return done.stdout


def attached() -> AbstractContextManager[Api]:
    """`Launcher.attached` for the current project."""
    return Launcher(project_dir()).attached()
