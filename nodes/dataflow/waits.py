"""Every wait of a command ends, or says what it is waiting for."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from switchboard.common.errors import SwitchboardError
from switchboard.common.locks import is_held
from switchboard.common.paths import STATE
from switchboard.nodes.dataflow.log import LOG, Tail, last_words, notices
from switchboard.nodes.dataflow.terminal import note

PATIENCE_SECONDS = 90
_QUIET_SECONDS = 8
_BRIEF_SECONDS = 2
_HUBS = ("router", "client")


class Unavailable(SwitchboardError):
    """The dataflow cannot be reached, and waiting for it has not helped."""


class Stopped(Unavailable):
    """The dataflow that a command was waiting for has ended."""


def is_running(project: Path) -> bool:
    if is_held(project / STATE / "runner.lock") or is_held(project / STATE / "router.lock"):
        return True
    from switchboard.common.process.running_nodes import find_nodes

    return bool(find_nodes(project))  # begun by `dora start`, and its router is just starting


@contextmanager
def announced(notice: str, after: float = _BRIEF_SECONDS) -> Iterator[None]:
    """Tells the user, if the block takes a while."""
    timer = threading.Timer(after, note, [notice])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


class Wait:
    """One wait for a dataflow that does not answer. With `outlasts_stop`, also for one to be started."""

    def __init__(
        self, project: Path, patience: float = PATIENCE_SECONDS, outlasts_stop: bool = False
    ) -> None:
        self.project = project
        self.patience = patience
        self.outlasts_stop = outlasts_stop
        self.since = time.monotonic()
        self.tail = Tail(project / STATE / LOG)
        self.log = ""
        self.told: set[str] = set()

    def look(self, cause: str = "It does not answer.") -> None:
        """Raises if there is no hope."""
        if not is_running(self.project):
            if self.outlasts_stop and time.monotonic() - self.since < self.patience:
                return
            raise Stopped("The dataflow has stopped. `switchboard up` resumes its unfinished runs.")
        if _has_lost_its_state(self.project):
            raise Unavailable(
                f"{STATE}/ was deleted or replaced, with the journal, while the dataflow ran. "
                "Run `switchboard down`, and start again."
            )
        self._read_log()
        waited = time.monotonic() - self.since
        if waited > self.patience:
            raise Unavailable(
                f"Gave up on the dataflow after {self.patience:g} s. {cause} "
                f"See {STATE}/{LOG}, or `dora logs`. `switchboard down` stops it."
            )
        if waited > _QUIET_SECONDS:
            self._note_once(f"Waiting for the dataflow. {cause}")

    def _note_once(self, notice: str) -> None:
        if notice not in self.told:
            self.told.add(notice)
            note(notice)

    def _read_log(self) -> None:
        new = self.tail.read()
        for notice in notices(new):
            self.since = time.monotonic()  # the runner has limits of its own
            self._note_once(notice)
        self.log += new
        for id in _HUBS:
            # dora restarts it for ever. One that is killed from outside may well come back.
            exits = re.findall(rf"^\S+ ERROR {id}: exited with code", self.log, re.MULTILINE)
            if len(exits) > 1:
                said = last_words(self.log, id) or "it printed nothing."
                raise Unavailable(f"The {id} exits at every start: {said}")


def _has_lost_its_state(project: Path) -> bool:
    """Whether the router or the client holds a lock that is no longer the one in the state folder."""
    if is_held(project / STATE / "runner.lock"):
        return False
    from switchboard.common.process.running_nodes import find_nodes

    for node in find_nodes(project):
        lock = project / STATE / f"{node.id}.lock"
        if node.id in _HUBS:
            with suppress(OSError):  # the node has just ended, or closed a file
                for handle in Path(f"/proc/{node.process.pid}/fd").iterdir():
                    if handle.readlink().name.removesuffix(" (deleted)") == lock.name:
                        if not (lock.exists() and lock.samefile(handle)):
                            return True
                        break
    return False
