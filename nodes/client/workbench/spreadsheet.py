"""Run summaries as CSV that a spreadsheet reads as data."""

import csv
import io
from datetime import UTC, datetime
from typing import Any

from switchboard.common.protocol.views import RunSummary

_TIMES = ("created", "ended")
_FORMULA = tuple("=+-@＝＋－＠")


def to_csv(runs: list[RunSummary]) -> bytes:
    text = io.StringIO()
    # Quoted, or a spreadsheet that splits at semicolons would start a cell in the middle of a title.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(RunSummary.__annotations__)
    writer.writerows([_cell(name, value) for name, value in run.items()] for run in runs)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the BOM to read UTF-8


def _cell(name: str, value: Any) -> Any:
    if name in _TIMES and value is not None:
        return datetime.fromtimestamp(value, UTC).isoformat(timespec="milliseconds")
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value
