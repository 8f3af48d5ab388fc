"""A document's text by page, slide or sheet, and how a document is told from other files."""

import os
import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

HEAD_BYTES = 4096  # enough to tell a document by
ZIP, OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"

_SUFFIXES = (".pdf", ".docx", ".docm", ".xlsx", ".xlsm", ".pptx", ".pptm")
_OFFICE_PART = re.compile(
    rb"\[Content_Types\]\.xml|_rels/\.rels|docProps/|(word|xl|ppt)/\w+(\.xml|/)|vnd\.oasis\.opendocument"
)

Unit = Literal["line", "page", "slide", "sheet"]


class Part(Struct, array_like=True):
    text: str
    name: str = ""  # of a sheet
    is_scan: bool = False  # it shows a picture, and has next to no text


class Document(Struct, array_like=True):
    unit: Unit = "line"  # a Word file is one part: it has no pages until it is laid out
    parts: list[Part] = []
    problem: str = ""  # why it has no text to give

    def text(self, numbers: Iterable[int] | None = None) -> str:
        """All the parts, or those with these numbers, each under its heading."""
        if self.unit == "line":
            return self.parts[0].text
        return "\n".join(map(self._headed, numbers or range(1, len(self.parts) + 1)))

    def _headed(self, number: int) -> str:
        part = self.parts[number - 1]
        label = part.name or f"{number} of {len(self.parts)}"
        warning = ": scanned or a picture, whose words cannot be read" if part.is_scan else ""
        return f"[{self.unit.title()} {label}{warning}]\n{part.text}"


def is_document(head: bytes, name: str = "") -> bool:
    """By its first bytes, or by a name that promises one."""
    if head.lstrip().startswith((b"%PDF-", OLE)) or name.lower().endswith(_SUFFIXES):
        return True
    return head.startswith(ZIP) and bool(_OFFICE_PART.search(head, 0, HEAD_BYTES))


def is_document_file(path: os.PathLike[str]) -> bool:
    """Also of a file that is yet to be made."""
    head = b""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            head = file.read(HEAD_BYTES)
    return not os.path.isdir(path) and is_document(head, os.fspath(path))
