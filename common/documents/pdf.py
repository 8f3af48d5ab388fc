"""A PDF's pages, in the order in which their text was written, which keeps columns apart."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO

from pypdf import PageObject, PdfReader

from switchboard.common.documents.document import Part
from switchboard.common.errors import InputError

_STAMP_CHARS = 40  # a scanner may add a number or its own name to a page
_CONTENT_BYTES = 16 << 20  # of one page's drawing commands
_GLYPHS = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")  # ligatures, and Arabic letters in their joined shapes
_GAP = re.compile(r"\S {4,}\S")


def unlocked(data: bytes) -> PdfReader | None:
    """Many files are encrypted only to forbid printing, and open with an empty password."""
    reader = PdfReader(BytesIO(data))
    return None if reader.is_encrypted and not reader.decrypt("") else reader


def pages(reader: PdfReader) -> Iterator[Part]:
    for number, page in enumerate(reader.pages, 1):
        content = page.get_contents()
        drawn = b"" if content is None else content.get_data()
        if len(drawn) > _CONTENT_BYTES:
            raise InputError(f"it is too large: page {number} unpacks to {len(drawn):,} bytes.")
        text = page.extract_text()
        is_scan = len(text.strip()) < _STAMP_CHARS and bool(re.search(rb"\b(Do|BI)\b", drawn))
        text = "\n".join([*_with_tables_aligned(text.splitlines(), page), *_annotations(page)])
        yield Part(
            _GLYPHS.sub(lambda glyphs: unicodedata.normalize("NFKC", glyphs[0]), text), is_scan=is_scan
        )


def _with_tables_aligned(lines: list[str], page: PageObject) -> list[str]:
    """A table's rows keep their spacing, since only that tells which column a value is in.

    The layout of a whole page would also set two columns of prose side by side, so only the lines that
    have the same words in both readings are taken from it.
    """
    rows: dict[str, list[str]] = {}
    if len(lines) > 1:
        with suppress(Exception):  # the plain reading stands
            for row in reversed(page.extract_text(extraction_mode="layout").splitlines()):
                rows.setdefault("".join(row.split()), []).append(row.rstrip())
    aligned = []
    for line in lines:
        same = rows.get("".join(line.split()))
        row = same.pop() if same else ""
        is_row = _GAP.search(row) and len(row.split()) >= len(line.split())
        aligned.append(row if is_row else line.rstrip())
    return aligned


def _annotations(page: PageObject) -> Iterator[str]:
    """Comments, and what was typed into a form."""
    for reference in page.annotations or []:
        if not isinstance(note := reference.get_object(), dict):
            continue
        if note.get("/Subtype") == "/Widget":
            field = note if "/T" in note or "/Parent" not in note else note["/Parent"]
            if "/V" in field and isinstance(value := field["/V"], str) and value:
                yield f"[Field {field.get('/T', '')}: {value}]"
        elif note.get("/Subtype") not in ("/Link", "/Popup") and "/Contents" in note and note["/Contents"]:
            yield f"[Comment: {' '.join(str(note['/Contents']).split())}]"
