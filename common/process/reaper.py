"""Ends process trees. Run as a script, it ends a node's commands once the node is gone, even by `kill -9`.

It starts once per node and imports nothing of ours, so it is small and adds no cost to a command.
"""

import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

MARK = "SWITCHBOARD_COMMAND"  # inherited, so it finds a daemon that has left both its session and its parent
_GRACE_SECONDS = 0.8


def end_trees(sessions: Collection[int], mark: str) -> None:
    """Ends these sessions, those of the processes whose mark starts with `mark`, and their descendants."""
    import psutil

    members: set[Process] = set()
    # Killing is repeated, since a process may fork between the search and the signal.
    for number in (signal.SIGTERM, *[signal.SIGKILL] * 5):
        if not (members := _members(sessions, mark, members)):
            return
        # Parents first, or a script would see its child die and go on to the next line.
        for process in sorted(members, key=lambda each: (each.create_time(), each.pid)):
            with suppress(psutil.Error):
                process.send_signal(number)
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(map(_runs, members)) and time.monotonic() < deadline:
            time.sleep(0.01)


def _members(sessions: Collection[int], mark: str, known: set["Process"]) -> set["Process"]:
    import psutil

    born = psutil.Process().create_time()
    found: list[Process] = []
    children: dict[int, list[Process]] = {}
    by_session: dict[int, list[Process]] = {}
    marked: set[int] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)).create_time() < born:
                continue
            children.setdefault(process.ppid(), []).append(process)
            session = os.getsid(pid)
            by_session.setdefault(session, []).append(process)
            if process in known or session in sessions:
                found.append(process)
            elif process.environ().get(MARK, "").startswith(mark):
                marked.add(session)
    # macOS hides the environment of its own programs, such as sh, so one mark speaks for a whole session.
    # Every command is given a session of its own, so no stranger is in it.
    for session in marked:
        found += by_session[session]
    for process in found:
        found += children.pop(process.pid, [])
    return set(filter(_runs, found))


def _runs(process: "Process") -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def main() -> None:
    """Each line of input opens a session or, negated, closes it. The input ends when the node does."""
    sessions: set[int] = set()
    for session in map(int, sys.stdin):
        if session > 0:
            sessions.add(session)
        else:
            sessions.discard(-session)
    end_trees(sessions, sys.argv[1])


if __name__ == "__main__":
    main()
