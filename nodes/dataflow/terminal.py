"""What a command says on stderr. No text from a run can command the terminal."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from switchboard.common.text import printable

_quiet = False
_status = ""  # the line that the cursor is on


def be_quiet() -> None:
    global _quiet
    _quiet = True


def note(text: str) -> None:
    """Progress, which `--quiet` leaves out."""
    if not _quiet:
        tell(text)


def status_line(text: str) -> None:
    """On a terminal, a last line that the next one replaces. Empty text takes it away."""
    global _status
    if text != _status and not _quiet:
        _status = text
        with unless_gone(sys.stderr):
            sys.stderr.write(f"\r{printable(text)}\x1b[K")
            sys.stderr.flush()


def tell(text: str, end: str = "\n") -> None:
    status_line("")
    with unless_gone(sys.stderr):
        sys.stderr.write(printable(text) + end)
        sys.stderr.flush()


@contextmanager
def unless_gone(stream: TextIO) -> Iterator[None]:
    """A reader that has left, as `head` does, is no reason to abandon a run."""
    try:
        yield
    except OSError as error:
        is_gone = error.errno == errno.EPIPE or (error.errno == errno.EIO and not is_file(stream))
        if stream is sys.stdout and not is_gone:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def is_file(stream: TextIO) -> bool:
    return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)


def has_screen() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
