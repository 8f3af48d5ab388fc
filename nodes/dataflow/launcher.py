"""Starts, finds and stops a project's dataflow.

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
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from switchboard.common.errors import InputError, SwitchboardError
from switchboard.common.locks import is_held
from switchboard.common.paths import STATE, project_dir, state_dir, try_lock
from switchboard.nodes.dataflow.api import Api, ProjectApi, Unreachable, check_journal, route
from switchboard.nodes.dataflow.log import LOG, REFUSAL
from switchboard.nodes.dataflow.waits import Stopped, Unavailable, Wait, announced, is_running

if TYPE_CHECKING:
    from subprocess import Popen

# -P keeps the project's folder, which may have a `nodes/` of its own, off sys.path.
DORA = [
    sys.executable,
    "-P",
    "-c",
    "import sys, dora_cli; sys.argv[0] = 'dora'; sys.exit(dora_cli.py_main())",
]
_DYING_SECONDS = 3  # what is left of a killed dataflow is gone by then
_STOP_SECONDS = 30
_POLL_SECONDS = 0.015
_DORA_SECONDS = 600  # a build may install packages
_RUNNER = "switchboard.nodes.dataflow.supervisor"


class Launcher:
    def __init__(self, project: Path, environ: Mapping[str, str] = os.environ) -> None:
        self.project = project
        self.environ = environ
        self.state = project / STATE
        self.api = ProjectApi(project)
        self._runner: Popen[bytes] | None = None

    def running(self) -> bool:
        return is_running(self.project)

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
        lease = self.attach()
        try:
            yield self.api
        finally:
            self.leave(lease)

    def attach(self) -> BinaryIO:
        """Gives the caller's lease. Closing it is enough for a temporary dataflow to stop in a moment."""
        lease = self.lease("callers.lock")
        try:
            self.wait_ready(or_start=True)
        except BaseException:
            self.leave(lease)
            raise
        return lease

    def leave(self, lease: BinaryIO) -> None:
        """The last caller of a temporary dataflow waits for it to stop."""
        with lease, suppress(BlockingIOError):
            if self.is_temporary():
                fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self.down()

    def is_temporary(self) -> bool:
        return self._runner_fields()[1:] == ["callers.lock"]

    def lease(self, name: str, kind: int = fcntl.LOCK_SH) -> BinaryIO:
        """Held until the file is closed."""
        with ExitStack() as on_failure:
            file = on_failure.enter_context(open(state_dir(self.project) / name, "ab"))
            with announced(f"Waiting for another command, which holds {STATE}/{name}."):
                fcntl.flock(file, kind)
            on_failure.pop_all()
        return file

    def wait_ready(self, other_than: str = "", or_start: bool = False) -> None:
        wait = Wait(self.project)
        while obstacle := self._obstacle(wait, other_than):
            if or_start and self._start("callers.lock"):
                or_start = False
            try:
                wait.look(obstacle)
            except Stopped:
                if not or_start:
                    raise self._failed_start() from None
            time.sleep(_POLL_SECONDS)

    def down(self) -> bool:
        """Stops the dataflow and waits for its end. False if there was none."""
        if not self.running():
            return False
        deadline = time.monotonic() + _STOP_SECONDS
        with announced("Waiting for the dataflow to stop.", after=5):
            if not self._signal(signal.SIGTERM):
                self._stop_foreign()
            while self.running():
                if time.monotonic() > deadline:
                    raise SwitchboardError(
                        "The dataflow did not stop. `switchboard status` lists its processes."
                    )
                time.sleep(_POLL_SECONDS)
        self.exit_code()
        return True

    def exit_code(self) -> int:
        """Waits for the runner, if this launcher started it."""
        return self._runner.wait() if self._runner else 0

    def restart(self, build: bool) -> None:
        """Starts the nodes of the current dataflow.yml in place of the running ones."""
        before = self.api.get(route("status"))["dataflow"]
        if not self._signal(signal.SIGHUP):
            if build:  # across machines, dora fails a build that has nothing to do
                self._dora("build", "dataflow.yml")
            name = self._stop_foreign(restarting=True)
            naming = [f"--name={name}"] if name else []
            self._dora("start", "dataflow.yml", "--detach", *naming)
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
                command = [sys.executable, "-P", "-m", _RUNNER, str(self.project)]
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

    def _obstacle(self, wait: Wait, other_than: str) -> str:
        """What keeps the dataflow from being ready, if anything."""
        try:
            status = self.api.status(wait)
        except (Unreachable, Stopped) as error:
            return str(error)
        if status["dataflow"] == other_than:
            return "Its old nodes have not stopped."
        check_journal(status)
        absent = [f"Agent '{agent['id']}': {agent['error']}" for agent in status["agents"] if agent["error"]]
        return "" if status["ready"] else " ".join(["Its agents are starting.", *absent])

    def _failed_start(self) -> SwitchboardError:
        _, refused, reason = self.log_tail(1000).partition(REFUSAL)
        if refused:
            return InputError(reason)
        return Unavailable(f"The dataflow stopped as it started. From its log:\n{self.log_tail()}")

    def _runner_fields(self) -> list[str]:
        lock = self.state / "runner.lock"
        return lock.read_text().split() if is_held(lock) else []

    def _signal(self, number: int) -> bool:
        if fields := self._runner_fields():
            with suppress(ProcessLookupError):
                os.kill(int(fields[0]), number)
        return bool(fields)

    def _stop_foreign(self, restarting: bool = False) -> str:
        """A daemon may run other dataflows too, but `dora run` runs only this one. Gives its name, if any."""
        import psutil

        from switchboard.common.process.running_nodes import command_of, find_nodes, parent_of

        nodes = find_nodes(self.project)
        if not nodes:
            return ""
        node = nodes[0]
        parent = parent_of(node.spawned)
        if _is_dora(command_of(parent), "daemon"):
            listed = map(json.loads, self._dora("list", "--format", "json").splitlines())
            name = next((each["name"] for each in listed if each["uuid"] == node.dataflow), "")
            self._dora("stop", node.dataflow)
            return str(name or "")
        if restarting:
            raise SwitchboardError("dataflow.yml is saved. Start `dora run` again to use it.")
        runner = parent_of(parent)
        with suppress(psutil.NoSuchProcess):
            if runner and _RUNNER in command_of(runner):
                runner.terminate()  # ours after all: its lock went with the state folder
            elif parent and _is_dora(command_of(parent), "run"):
                parent.send_signal(signal.SIGINT)
        return ""

    def _dora(self, *args: str) -> str:
        import subprocess

        name = f"`dora {' '.join(args)}`"
        try:
            with announced(f"Waiting for {name}."):
                done = subprocess.run(
                    [*DORA, *args],
                    cwd=self.project,
                    env=self.environment(),
                    capture_output=True,
                    errors="replace",
                    timeout=_DORA_SECONDS,
                )
        except subprocess.TimeoutExpired:
            raise SwitchboardError(f"{name} did not end within {_DORA_SECONDS} s.") from None
        if done.returncode:
            raise SwitchboardError(f"{name} failed:\n{done.stderr.strip()}")
        return done.stdout


def _is_dora(command: list[str], subcommand: str) -> bool:
    """A node that has lost dora is adopted by some other program, which must be left alone."""
    programs = [program for program, argument in pairwise(command) if argument == subcommand]
    return any(program == DORA[-1] or Path(program).name == "dora" for program in programs)


def attached() -> AbstractContextManager[Api]:
    """`Launcher.attached` for the current project."""
    return Launcher(project_dir()).attached()
