"""A workbook's sheets. Line N is row N, and its cells are parted by ` | ` from column A on."""

import re
from collections.abc import Iterator
from datetime import datetime, time
from functools import cache, partial
from io import BytesIO
from typing import Any

from openpyxl import load_workbook

from switchboard.agents.shared.documents.document import Part


def sheets(data: bytes) -> Iterator[Part]:
    load = partial(load_workbook, read_only=True, keep_links=False)
    results = cache(lambda: load(BytesIO(data), data_only=True))
    for sheet in load(BytesIO(data)).worksheets:
        rows: list[list[str]] = []
        formulas = []
        for row in _rows(sheet):
            formulas += [(len(rows), at) for at, cell in enumerate(row) if cell.data_type == "f"]
            rows.append([_shown(cell) for cell in row])
        if formulas:
            _put_results(rows, set(formulas), results()[sheet.title])
        yield Part("\n".join(map(_line, rows)), sheet.title)


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the sheet short
    return sheet.iter_rows()


def _put_results(rows: list[list[str]], formulas: set[tuple[int, int]], sheet: Any) -> None:
    """A formula stays where the program that saved it did not work it out."""
    for number, row in enumerate(_rows(sheet)):
        for at, cell in enumerate(row):
            if (number, at) in formulas and (cell.value is not None or cell.data_type == "str"):
                rows[number][at] = _shown(cell)


def _line(cells: list[str]) -> str:
    while cells and not cells[-1]:
        cells.pop()
    return " | ".join(cells)


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
            return f"{value * 100:.15g}%"
        width = len(cell.number_format) if set(cell.number_format) == {"0"} else 0  # as of a postcode
        return (str(value) if isinstance(value, int) else f"{value:.15g}").zfill(width)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return " ".join(str(getattr(value, "text", value)).splitlines())  # an array formula has a `text`
