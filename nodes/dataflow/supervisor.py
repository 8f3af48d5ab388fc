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
from switchboard.nodes.dataflow.launcher import DORA
from switchboard.nodes.dataflow.log import LOG, REFUSAL
from switchboard.nodes.dataflow.staging import stage
from switchboard.nodes.dataflow.startup import LOOK_SECONDS, Startup
from switchboard.nodes.dataflow.wiring import Dataflow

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
    while True:
        startup = Startup(log, Dataflow.of(project).nodes, hangs)
        staged = stage(project, broken, hangs)
        dora = subprocess.Popen([*DORA, "run", "--log-format", "compact", str(staged)])
        # The pipe closes if this process is killed. dora's nodes then follow dora.
        guard = subprocess.Popen(["/bin/sh", "-c", f"read _; kill -KILL {dora.pid}"], stdin=subprocess.PIPE)
        try:
            while not (signals or startup.failures or startup.hung) and dora.poll() is None:
                time.sleep(LOOK_SECONDS)
                if leased is not None and _take(leased):
                    signals.append(signal.SIGTERM)
                _reap(dora)
                _rotate(log)
                startup.look()
            startup.look()
            if startup.over:  # before that, no node has work to wind up
                dora.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    dora.wait(_STOP_SECONDS)
        finally:
            guard.kill()
            _sweep()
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


def _reap(dora: "subprocess.Popen[Any]") -> None:
    with suppress(ChildProcessError):
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            if pid == dora.pid:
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
        sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None))
    except SwitchboardError as error:
        print(f"{REFUSAL}{error}", file=sys.stderr)
        sys.exit(1)
