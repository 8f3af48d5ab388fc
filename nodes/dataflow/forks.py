"""Starts the built-in nodes as forks of the supervisor, so that they share its imports and their memory.

dora spawns a shell in such a node's place: its seat. The fork takes the seat's environment, output and
process group, and connects to dora as any node does. When either of the two ends, so does the other.
"""

import ctypes
import gc
import os
import select
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from switchboard.common.sdk import launch

IS_POSSIBLE = sys.platform == "linux"  # it needs /proc
_SHARED = (
    "httpx2",
    "msgspec",
    "uvloop",
    "switchboard.common.llm.client",
    "switchboard.common.sdk.agent",
    "switchboard.common.sdk.runtime",
    "switchboard.nodes.observers.feed",
)
_PR_SET_PDEATHSIG = 1
_ARGUMENTS = slice(47, 49)  # the fields of /proc/PID/stat that say where the command line lies
# A seat asks for its fork, and then reads a pipe that nobody writes to. A signal tells it how the fork ended.
# Its outputs are kept as 3 and 4, since the fork may look while `echo` still has 1 redirected.
_SEAT = """\
cd -- "$SWITCHBOARD_PROJECT" || exit
exec 3>&1 4>&2
trap 'exit 0' USR1
trap 'exit 1' USR2
echo $$ > /proc/{supervisor}/fd/{requests} && read _ < /proc/{supervisor}/fd/{silence}
exit 1
"""


class Forks:
    def __init__(self) -> None:
        self.seats: dict[int, psutil.Process] = {}  # by the pid of their forks
        self._requests, requests = os.pipe()
        self._signals, signals = os.pipe()
        silence, _ = os.pipe()
        self.script = _SEAT.format(supervisor=os.getpid(), requests=requests, silence=silence)
        os.set_blocking(signals, False)
        signal.set_wakeup_fd(signals, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def prepare(self) -> None:
        """Imports what the nodes have in common, while dora starts."""
        if IS_POSSIBLE:
            launch.import_leanly(*_SHARED)
            _build_shared_models()
            gc.freeze()  # or a fork's first collection would write to every shared page

    def serve(self, seconds: float) -> None:
        """Waits for a seat or a signal."""
        ready, _, _ = select.select([self._requests, self._signals], [], [], seconds)
        if self._signals in ready:
            os.read(self._signals, select.PIPE_BUF)
        for pid, seat in self.seats.items():
            if not _is_alive(seat):
                os.kill(pid, signal.SIGKILL)
        if self._requests in ready:
            for pid in map(int, os.read(self._requests, 1 << 16).split()):
                with suppress(psutil.Error):  # it has been killed meanwhile
                    self._fork(psutil.Process(pid))

    def ended(self, pid: int, status: int) -> None:
        """Passes the end of a fork on to its seat, for dora to see."""
        if seat := self.seats.pop(pid, None):
            code = os.waitstatus_to_exitcode(status)
            with suppress(psutil.Error):
                seat.send_signal(signal.SIGKILL if code < 0 else signal.SIGUSR2 if code else signal.SIGUSR1)

    def in_seat(self, pid: int) -> int:
        """The process that does the work of the one that dora spawned."""
        return next((fork for fork, seat in self.seats.items() if seat.pid == pid), pid)

    def _fork(self, seat: psutil.Process) -> None:
        environment, command, supervisor = seat.environ(), seat.cmdline()[2:], os.getpid()
        if pid := os.fork():
            self.seats[pid] = seat
        else:
            _run(seat.pid, environment, command, supervisor)


def _build_shared_models() -> None:
    """Or each node would, at its first message."""
    from switchboard.common.config.settings import ModelSettings
    from switchboard.common.protocol.messages import Action, FlowMessage, NodeDescriptor

    for model in (Action, NodeDescriptor, FlowMessage, ModelSettings):
        model.model_rebuild()


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _run(seat: int, environment: dict[str, str], command: list[str], supervisor: int) -> NoReturn:
    code = 1
    try:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        if os.getppid() == supervisor:
            _take_seat(seat, environment)
            _appear_as(command)
            launch.main()
            code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def _take_seat(seat: int, environment: dict[str, str]) -> None:
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    for output, kept in ((1, 3), (2, 4)):
        os.dup2(os.open(f"/proc/{seat}/fd/{kept}", os.O_WRONLY | os.O_NONBLOCK), output)
        os.set_blocking(output, True)
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    os.setpgid(0, os.getpgid(seat))
    os.chdir(f"/proc/{seat}/cwd")
    os.environ.clear()
    os.environ.update(environment)


def _appear_as(command: list[str]) -> None:
    """In `ps` and `top` too, where every fork would otherwise look like the supervisor."""
    sys.argv = list(command)
    Path("/proc/self/comm").write_text(command[-1])
    start, end = map(int, Path("/proc/self/stat").read_text().split()[_ARGUMENTS])
    ctypes.memmove(start, "\0".join(command).encode().ljust(end - start, b"\0"), end - start - 1)
