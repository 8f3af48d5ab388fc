"""A file's text: all of it, or some of its lines, pages or sheets."""

import codecs
import json
import re
import sys
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from pathlib import Path
from typing import BinaryIO

from switchboard import File, InputError
from switchboard.config import limits
from switchboard.documents import HEAD_BYTES, Document, DocumentReader, is_document_file
from switchboard.files import picture_type, textfile
from switchboard.text import did_you_mean

_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_CONTROL = re.compile(rb"[\x01-\x06\x0e-\x19\x1c-\x1f]")
_RANGE = re.compile(r"\s*(\d{1,15})\s*(?:([-\u2013:]|\.\.)\s*(\d{0,15})\s*)?")


def read(target: Path, lines: str, pages: str, sheet: str, documents: DocumentReader) -> str:
    textfile.require_file(target)
    if is_document_file(target):
        with target.open("rb") as file:
            text = _part_of(documents.load(file), pages, sheet)
        return _some_lines([text], "\n", lines) if lines else text
    if pages or sheet:
        raise InputError("a text file has no pages or sheets. Give `lines`, such as 1-200.")
    if not lines:
        if (size := target.stat().st_size) > limits.REQUEST_BYTES:
            raise _too_large(f"it has {size:,} bytes")
        return textfile.load(target).text
    with target.open("rb") as file:
        if (opened := open_text(file, "strict")) is None:
            raise InputError("this is a binary file, not text.")
        try:
            return _some_lines(*opened, lines)
        except UnicodeDecodeError:
            raise InputError("this is not UTF-8 or UTF-16. If it is text, save it as UTF-8.") from None


def whole(target: Path, name: str, raw: bool, documents: DocumentReader) -> str | File:
    """A file's text or, if it has none to give, the file itself."""
    textfile.require_file(target)
    if not (raw or _is_binary(target)):
        return read(target, "", "", "", documents)
    if (size := target.stat().st_size) > limits.UPLOAD_BYTES:
        limit = f"the limit is {limits.UPLOAD_BYTES:,}. Give a command its path instead."
        raise InputError(f"it has {size:,} bytes; {limit}", status=413)
    return File(target, name)


def _is_binary(target: Path) -> bool:
    """Text in an older encoding is not: whoever reads it should hear how to mend it."""
    if is_document_file(target):
        return False
    with target.open("rb") as file:
        data = file.read(limits.REQUEST_BYTES)
    if data.startswith(_WIDE_BOMS):
        return False
    if picture_type(data) or b"\0" in data:
        return True
    head = data[:HEAD_BYTES]
    return bool(_CONTROL.search(head)) and "\ufffd" in head.decode(errors="replace")[:-1]


def open_text(file: BinaryIO, errors: str) -> tuple[Iterator[str], str] | None:
    """A file's text in blocks of whole lines, and the character that ends a line. None if it is binary."""
    file.seek(0)
    head = file.read(HEAD_BYTES)
    file.seek(0)
    encoding = json.detect_encoding(head)
    start = codecs.decode(head, encoding, "replace")
    if "\0" in start or encoding.endswith(("-le", "-be")):  # those two are guesses from zero bytes
        return None
    end = "\r" if "\r" in start[:-1] and "\n" not in start else "\n"  # in a log, CR is a progress bar's

    def blocks() -> Iterator[str]:
        with TextIOWrapper(file, encoding, errors, newline=end) as text:
            while block := text.read(limits.MIB):
                yield block + text.readline(limits.REQUEST_BYTES)

    return blocks(), end


def _part_of(document: Document, pages: str, sheet: str) -> str:
    if sheet:
        if document.unit != "sheet":
            raise InputError("only an Excel file has sheets. Give `pages` or `lines`.")
        for part in document.parts:
            if part.name.casefold() == sheet.casefold():
                return part.text
        raise InputError(f"no sheet '{sheet}'. {did_you_mean(sheet, (part.name for part in document.parts))}")
    if not pages:
        return document.text()
    if document.unit == "line":
        raise InputError("a Word file has no fixed pages. Give `lines`, such as 1-200.")
    first, last = _span("pages", pages)
    if first > len(document.parts):
        raise InputError(f"it ends at {document.unit} {len(document.parts):,}.")
    return document.text(range(first, min(last, len(document.parts)) + 1))


def _some_lines(blocks: Iterable[str], end: str, lines: str) -> str:
    first, last = _span("lines", lines)
    kept, size, number, block = [], 0, 1, end
    for block in blocks:
        ends = block.count(end)
        if number + ends >= first:
            pieces = block.split(end)
            wanted = end.join(pieces[max(0, first - number) : last - number + 1])
            kept.append(wanted + end if last < number + ends else wanted)
            if (size := size + len(kept[-1].encode())) > limits.REQUEST_BYTES:
                raise _too_large(f"lines {lines} have over {limits.REQUEST_BYTES:,} bytes")
        number += ends
        if number > last:
            break
    if not size and first > 1:
        raise InputError(f"it ends at line {number - block.endswith(end):,}.")
    return "".join(kept)


def _span(field: str, given: str) -> tuple[int, int]:
    if match := _RANGE.fullmatch(given):
        first = int(match[1])
        last = int(match[3] or sys.maxsize) if match[2] else first
        if 1 <= first <= last:
            return first, last
    raise InputError(f"`{field}` is '{given}'. Write 7, 1-20 or 21- (to the end), counting from 1.")


def _too_large(cause: str) -> InputError:
    advice = "Read a part, with `lines` such as 1-200, or search it."
    return InputError(f"{cause}; the limit is {limits.REQUEST_BYTES:,}. {advice}", status=413)
