"""Extracted text, kept in the state folder under the hash of the file's bytes, so that it is never stale."""

import hashlib
import os
from contextlib import suppress
from functools import cache

import msgspec

from switchboard.common import limits
from switchboard.common.documents.document import Document
from switchboard.common.paths import state_dir

_BYTES = 256 * limits.MIB
_BLOCK = 4096  # the least that a file takes on disk
_FORMAT = 2  # raise it when the same file would give other text
_LIBRARIES = ("pypdf", "mammoth", "openpyxl", "python-pptx")
_decode = msgspec.msgpack.Decoder(Document).decode


class Cache:
    """It only saves time, so a full disk or a damaged entry is no error."""

    def __init__(self) -> None:
        self._folder = str(state_dir() / "documents")
        self._added = 0

    def entry(self, data: bytes) -> str:
        digest = hashlib.sha256(_extractors())
        digest.update(data)
        return f"{self._folder}/{digest.hexdigest()}"

    def get(self, entry: str) -> Document | None:
        with suppress(OSError, ValueError, msgspec.DecodeError), open(entry, "rb", buffering=0) as file:
            os.utime(file.fileno())
            return _decode(file.read())
        return None

    def put(self, entry: str, document: Document) -> None:
        """An entry that is half written does not decode, and counts as missing."""
        with suppress(OSError):
            os.makedirs(self._folder, exist_ok=True)
            with open(entry, "wb") as file:
                self._added += max(_BLOCK, file.write(msgspec.msgpack.encode(document)))
        if self._added > _BYTES // 8:
            self.trim()

    def trim(self) -> None:
        """Drops the entries that were used longest ago."""
        if not self._added:
            return
        self._added = total = 0
        with suppress(OSError):  # another step is trimming too
            for entry in sorted(os.scandir(self._folder), key=lambda entry: -entry.stat().st_mtime_ns):
                total += max(_BLOCK, entry.stat().st_size)
                if total > _BYTES:
                    os.unlink(entry)


@cache
def _extractors() -> bytes:
    from importlib.metadata import version

    return repr([_FORMAT, *map(version, _LIBRARIES)]).encode()
