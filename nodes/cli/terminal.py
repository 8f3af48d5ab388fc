"""Output. Results go to stdout, all else to stderr, and no text from a run can command a terminal."""

import json
import sys
from collections.abc import Sequence
from typing import Any

from common.text import printable


def tell(text: str, end: str = "\n") -> None:
    sys.stderr.write(printable(text) + end)
    sys.stderr.flush()


def put(text: str, end: str = "\n") -> None:
    """A pipe or a file gets the text unchanged."""
    sys.stdout.write((printable(text) if sys.stdout.isatty() else text) + end)
    sys.stdout.flush()


def put_json(value: Any) -> None:
    put(json.dumps(value, indent=2, ensure_ascii=False))


def put_table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        put("  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def answer_text(answer: Any) -> str:
    """An answer for reading. That of a command is what it printed."""
    if isinstance(answer, dict) and {"stdout", "exit_code"} <= answer.keys():
        answer = answer["stdout"]
    if answer is None or isinstance(answer, str):
        return answer or ""
    return json.dumps(answer, indent=2, ensure_ascii=False)
