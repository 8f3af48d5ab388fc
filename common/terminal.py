"""Output. Results go to stdout, all else to stderr, and no text from a run can command a terminal."""

import errno
import json
import os
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from typing import Any, TextIO

from switchboard.common.text import printable


def tell(text: str, end: str = "\n") -> None:
    with _unless_gone(sys.stderr):
        sys.stderr.write(printable(text) + end)
        sys.stderr.flush()


def put(text: str, end: str = "\n") -> None:
    """A pipe or a file gets the text unchanged."""
    with _unless_gone(sys.stdout):
        sys.stdout.write((printable(text) if sys.stdout.isatty() else text) + end)
        sys.stdout.flush()


def put_bytes(source: BufferedIOBase) -> None:
    with _unless_gone(sys.stdout):
        shutil.copyfileobj(source, sys.stdout.buffer)
        sys.stdout.flush()


@contextmanager
def _unless_gone(stream: TextIO) -> Iterator[None]:
    """A reader that has left, as `head` does, is no reason to abandon a run."""
    try:
        yield
    except OSError as error:
        is_gone = error.errno == errno.EPIPE or (error.errno == errno.EIO and not _is_file(stream))
        if stream is sys.stdout and not is_gone:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _is_file(stream: TextIO) -> bool:
    return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)


def is_watched() -> bool:
    """Nobody watches a file fill, and it must not hold a draft that was withdrawn."""
    return not _is_file(sys.stdout)


def put_json(value: Any) -> None:
    put(json.dumps(value, indent=2, ensure_ascii=False))


def put_table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        put("  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def is_printed(answer: Any) -> bool:
    """Whether an answer is a command's result."""
    return isinstance(answer, dict) and {"stdout", "exit_code"} <= answer.keys()


def answer_text(answer: Any) -> str:
    """An answer for reading. That of a command is what it printed."""
    if is_printed(answer):
        answer = answer["stdout"]
    if answer is None or isinstance(answer, str):
        return answer or ""
    return json.dumps(answer, indent=2, ensure_ascii=False)
