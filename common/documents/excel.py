"""A workbook's sheets. Line N is row N, and its cells are parted by ` | ` from column A on."""

import re
from collections.abc import Iterator
from datetime import datetime, time
from functools import cache, partial
from io import BytesIO
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from switchboard.common.documents.document import Part

_CONTROL = re.compile("_x00[01][0-9A-F]_")  # as Excel saves a CR
_UNCALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


def sheets(data: bytes) -> Iterator[Part]:
    load = partial(load_workbook, read_only=True, keep_links=False)
    results = cache(lambda: load(BytesIO(data), data_only=True))
    has_placeholders = _has_placeholders(data)
    for sheet in load(BytesIO(data)).worksheets:
        rows: list[list[str]] = []
        formulas = []
        for row in _rows(sheet):
            formulas += [(len(rows), at) for at, cell in enumerate(row) if cell.data_type == "f"]
            rows.append([_shown(cell) for cell in row])
        if formulas:
            _put_results(rows, set(formulas), results()[sheet.title], has_placeholders)
        yield Part("\n".join(map(_line, rows)), sheet.title)


def _has_placeholders(data: bytes) -> bool:
    """A program that cannot calculate saves 0 for each formula, and asks Excel to work them out.

    openpyxl cannot tell: it takes a workbook that says nothing for one that asks.
    """
    archive = ZipFile(BytesIO(data))
    books = (name for name in archive.namelist() if name.startswith("xl/workbook"))
    return any(_UNCALCULATED.search(archive.read(name)) for name in books)


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the sheet short
    return sheet.iter_rows()


def _put_results(
    rows: list[list[str]], formulas: set[tuple[int, int]], sheet: Any, has_placeholders: bool
) -> None:
    """A formula stays where the program that saved it did not work it out."""
    for number, row in enumerate(_rows(sheet)):
        for at, cell in enumerate(row):
            is_saved = cell.value is not None or cell.data_type == "str"
            is_placeholder = has_placeholders and cell.value == 0
            if (number, at) in formulas and is_saved and not is_placeholder:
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
    text = str(getattr(value, "text", value))  # an array formula has a `text`
    return " ".join(_CONTROL.sub(lambda code: unescape(code[0]), text).splitlines())
