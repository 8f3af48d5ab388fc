"""Results, on stdout. No text from a run can command a terminal."""

import json
import sys
from collections.abc import Sequence
from io import BufferedIOBase
from typing import Any

from switchboard.common import limits
from switchboard.common.text import printable
from switchboard.nodes.dataflow.terminal import unless_gone


def put(text: str, end: str = "\n") -> None:
    """A pipe or a file gets the text unchanged."""
    with unless_gone(sys.stdout):
        sys.stdout.write((printable(text) if sys.stdout.isatty() else text) + end)
        sys.stdout.flush()


def put_bytes(source: BufferedIOBase) -> None:
    with unless_gone(sys.stdout):
        while piece := source.read(limits.MIB):
            sys.stdout.buffer.write(piece)
        sys.stdout.flush()


def put_json(value: Any) -> None:
    put(json.dumps(value, indent=2, ensure_ascii=False))


def put_table(rows: Sequence[Sequence[object]]) -> None:
    """Columns are as wide as a terminal draws them, where a Chinese character or an emoji takes two cells."""
    from wcwidth import ljust, width  # slow to import, and `run` draws no table

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        put("  ".join(map(ljust, row, widths)).rstrip())


def interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
