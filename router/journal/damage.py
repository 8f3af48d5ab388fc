"""Notices that a database is corrupt or gone. SQLite itself goes on writing to a file that was deleted."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from switchboard.common.errors import InputError

StorageError = sqlite3.Error
_CORRUPT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Damaged(InputError, sqlite3.DatabaseError):
    """Unlike a full disk, this does not pass."""

    def __init__(self, message: str) -> None:
        super().__init__(message, status=507)


@contextmanager
def diagnosed(path: Path) -> Iterator[None]:
    """Says which file is corrupt, and what to do."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _CORRUPT:
            raise
        raise Damaged(
            f"The journal's file {path} is corrupt: {error}. Run `switchboard down`, and move {path.name}* "
            "out of that folder. Then restore a backup, or start again without what the file held."
        ) from None


class Seal:
    """A database's files as they were when it was opened or, for its only writer, last written."""

    def __init__(self, path: Path, writer: bool) -> None:
        self.path = str(path)
        self.writer = writer
        self.renew()

    def renew(self) -> None:
        self.stamp = self._stamp()

    def check(self) -> None:
        if self._stamp() != self.stamp:
            raise Damaged(
                f"The journal's file {self.path} was deleted, moved or replaced while the dataflow ran, "
                "so no run can be recorded. Run `switchboard down`, and start again."
            )

    def _stamp(self) -> list[int]:
        stamp = []
        try:
            facts = os.stat(self.path)
            stamp.append(facts.st_ino)
            if self.writer:
                stamp += [facts.st_size, facts.st_mtime_ns]
                stamp.append(os.stat(f"{self.path}-wal").st_ino)
        except OSError:
            pass  # a missing file shortens it
        return stamp
