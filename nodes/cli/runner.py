"""The process that owns `dora run`, and sees to it that nothing outlives the dataflow.

Arguments: the project, and optionally a lease: a lock file whose last holder's leaving stops the dataflow.
SIGTERM stops it too, and SIGHUP starts it again from the current dataflow.yml.
"""

import ctypes
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from common.errors import SwitchboardError
from common.paths import state_dir, try_lock
from nodes.cli.launcher import DORA, LOG, REFUSAL
from nodes.cli.staging import stage

_STOP_SECONDS = 3
_LOG_BYTES = 16 << 20
_PR_SET_CHILD_SUBREAPER = 36
_FAILURE = re.compile(r" (\S+): node (?:exited before initializing|will be restarted \(attempt 2\))")


def main(project: Path, lease: Path | None) -> int:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    if sys.platform == "linux":  # orphans become our children, so that `_sweep` finds them
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    log = state_dir(project) / LOG
    broken: dict[str, str] = {}
    while True:
        startup = _Startup(log)
        dora = subprocess.Popen([*DORA, "run", "--log-format", "compact", str(stage(project, broken))])
        # The pipe closes if this process is killed. dora's nodes then follow dora.
        guard = subprocess.Popen(["/bin/sh", "-c", f"read _; kill -KILL {dora.pid}"], stdin=subprocess.PIPE)
        while not signals and not startup.failures() and dora.poll() is None:
            time.sleep(0.1)
            if lease and try_lock(lease) is not None:  # kept, so that a new caller waits for the stop
                signals.append(signal.SIGTERM)
            _reap(dora)
            _rotate(log)
        failures = startup.failures()
        if startup.over:  # before that, no node has work to wind up
            dora.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                dora.wait(_STOP_SECONDS)
        guard.kill()
        _sweep()
        if set(signals) == {signal.SIGHUP}:
            signals.clear()
            broken.clear()
        elif signals or not failures.keys() - broken.keys():
            return 0 if signals else 1
        else:
            broken |= failures


class _Startup:
    """dora starts no node until all have connected, and says only in its log that one never will."""

    def __init__(self, log: Path) -> None:
        self.log = log
        self.offset = log.stat().st_size
        self.over = False

    def failures(self) -> dict[str, str]:
        if self.over:
            return {}
        text = self.log.read_bytes()[self.offset :].decode(errors="replace")
        text, ready, _ = text.partition("all nodes are ready")
        failure = _FAILURE.search(text)
        self.over = bool(ready) and not failure
        if not failure:
            return {}
        said = re.findall(rf"STDOUT {re.escape(failure[1])}: (\S.*)", text)
        return {
            failure[1]: said[-1] if said else "it printed nothing. A Python agent ends with `agent.serve()`."
        }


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
