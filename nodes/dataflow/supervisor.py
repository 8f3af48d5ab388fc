"""The process that owns `dora run`, and sees to it that nothing outlives the dataflow.

Arguments: the project, and optionally a lease: a lock file whose last holder's leaving stops the dataflow.
SIGTERM stops it too, and SIGHUP starts it again from the current dataflow.yml.
"""

import ctypes
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from switchboard.common.errors import SwitchboardError
from switchboard.common.paths import state_dir
from switchboard.nodes.dataflow.forks import Forks
from switchboard.nodes.dataflow.launcher import DORA
from switchboard.nodes.dataflow.log import LOG, REFUSAL
from switchboard.nodes.dataflow.staging import stage
from switchboard.nodes.dataflow.startup import LOOK_SECONDS, Startup
from switchboard.nodes.dataflow.wiring import Dataflow
from switchboard.nodes.dataflow.zenoh import zenoh_variables

_STOP_SECONDS = 3
_LOG_BYTES = 16 << 20
_PR_SET_CHILD_SUBREAPER = 36


def main(project: Path, lease: Path | None) -> int:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    if sys.platform == "linux":  # orphans become our children, so that `_sweep` finds them
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    log = state_dir(project) / LOG
    # Opened once, since the file may be deleted while its holders stay.
    leased = os.open(lease, os.O_CREAT | os.O_RDONLY, 0o600) if lease else None
    broken: dict[str, str] = {}
    hangs: Counter[str] = Counter()
    forks = Forks()
    while True:
        startup = Startup(log, Dataflow.of(project).nodes, hangs, forks.in_seat)
        staged = stage(project, broken, hangs, forks.script)
        command = [*DORA, "run", "--log-format", "compact", str(staged)]
        dora = subprocess.Popen(command, env=os.environ | zenoh_variables(project))
        # The pipe closes if this process is killed. dora's nodes then follow dora.
        guard = subprocess.Popen(["/bin/sh", "-c", f"read _; kill -KILL {dora.pid}"], stdin=subprocess.PIPE)
        try:
            forks.prepare()
            next_look = time.monotonic() + LOOK_SECONDS
            while not (signals or startup.failures or startup.hung) and dora.returncode is None:
                forks.serve(LOOK_SECONDS)
                if leased is not None and _take(leased):
                    signals.append(signal.SIGTERM)
                _reap(dora, forks)
                if time.monotonic() >= next_look:
                    next_look = time.monotonic() + LOOK_SECONDS
                    _rotate(log)
                    startup.look()
            startup.look()
            if startup.over:  # before that, no node has work to wind up
                _stop(dora, forks)
        finally:
            guard.kill()
            _sweep()
            forks.seats.clear()
        if set(signals) == {signal.SIGHUP}:
            signals.clear()
            broken.clear()
            hangs.clear()
        elif signals:
            return 0
        elif not (startup.failures or startup.hung) or startup.failures.keys() & broken.keys():
            return 1  # dora has ended by itself, or even a stand-in cannot start
        else:
            broken |= startup.failures
            hangs.update(startup.hung)


def _take(lease: int) -> bool:
    """Whether its last holder has left. The lock is kept, so that a new caller waits for the stop."""
    try:
        fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _stop(dora: "subprocess.Popen[Any]", forks: Forks) -> None:
    dora.send_signal(signal.SIGINT)
    deadline = time.monotonic() + _STOP_SECONDS
    while dora.returncode is None and time.monotonic() < deadline:
        forks.serve(LOOK_SECONDS)
        _reap(dora, forks)


def _reap(dora: "subprocess.Popen[Any]", forks: Forks) -> None:
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            forks.ended(*child)
            if child[0] == dora.pid:
                dora.returncode = 1


def _rotate(log: Path) -> None:
    with suppress(OSError):
        if log.stat().st_size > _LOG_BYTES:
            shutil.copyfile(log, f"{log}.1")
            os.truncate(log, 0)


def _sweep() -> None:
    """Ends every descendant. Twice, for those that were forking meanwhile."""
    for _ in range(2):
        children = psutil.Process().children(recursive=True)
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        psutil.wait_procs(children, timeout=0.5)


if __name__ == "__main__":
    try:
        os._exit(main(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None))  # a command waits
    except SwitchboardError as error:
        print(f"{REFUSAL}{error}", file=sys.stderr)
        sys.exit(1)
