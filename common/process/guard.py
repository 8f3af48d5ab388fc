"""This node's end of the reaper, which ends the programs that the node leaves behind."""

import itertools
import subprocess
import sys
import uuid
from collections.abc import Mapping
from contextlib import suppress

from switchboard.common.process import reaper
from switchboard.common.secrets.known import child_environment


class _Guard:
    def __init__(self) -> None:
        self.mark = uuid.uuid4().hex
        self.count = itertools.count()
        self.process: subprocess.Popen[bytes] | None = None

    def next_mark(self) -> str:
        if self.process is None or self.process.poll() is not None:
            self.process = subprocess.Popen(
                [sys.executable, "-P", reaper.__file__, self.mark],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=child_environment(),
                start_new_session=True,  # dora ends a node's whole process group
            )
        return f"{self.mark}.{next(self.count)}."

    def watch(self, session: int) -> None:
        self._tell(session)

    def release(self, session: int) -> None:
        self._tell(-session)

    def _tell(self, session: int) -> None:
        assert self.process and self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(b"%d\n" % session)


guard = _Guard()


def guarded(env: Mapping[str, str]) -> dict[str, str]:
    """The environment for a program that a library starts, so that it too ends with this node."""
    return {**env, reaper.MARK: guard.next_mark()}
