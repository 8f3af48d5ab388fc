"""What a watch knows of its files, across restarts. A change adds a line, so its cost does not grow."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from switchboard.common.paths import write_atomic
from switchboard.nodes.client.triggers.folder import Stamp

_GONE_SECONDS = 30 * 86400  # for which a drive may be away
_SPARE_LINES = 1000


class Start(msgspec.Struct, tag=True, array_like=True):
    """What is watched."""

    pattern: str
    since: float = 0  # until the first listing: files that are older than this owe no run
    earlier: str = ""  # unless they match this, the pattern before


class File(msgspec.Struct, tag=True, array_like=True, gc=False):
    path: str
    stamp: Stamp
    digest: str
    key: str = ""  # of its latest run. It is saved before that starts, so a crash cannot start two
    due: float | None = None  # when that run is to start; none once it has
    depth: int = 0  # how many runs in a row may each have written the next one's file
    gone: float | None = None


_decode = msgspec.json.Decoder(Start | File).decode


class Seen:
    def __init__(self, store: Path) -> None:
        self.store = store
        self.start: Start | None = None
        self.files: dict[str, File] = {}
        self.owed: dict[str, File] = {}
        self._lines = 0
        with suppress(FileNotFoundError), store.open("rb") as lines:
            for line in lines:
                with suppress(msgspec.DecodeError):  # a crash has cut it short
                    self._take(_decode(line))
        self._kept = len(self.files)

    def add(self, records: Iterable[Start | File]) -> None:
        """They are on disk before they count."""
        if not (records := list(records)):
            return
        self.store.parent.mkdir(exist_ok=True)
        with self.store.open("ab") as file:
            file.write(b"\n" + _lines(records))
            file.flush()
            os.fsync(file.fileno())
        for record in records:
            self._take(record)
        if self._lines > 2 * self._kept + _SPARE_LINES:
            self._compact()

    def _take(self, record: Start | File) -> None:
        self._lines += 1
        if isinstance(record, Start):
            self.start = record
            return
        self.files[record.path] = record
        self.owed.pop(record.path, None)
        if record.due is not None and record.gone is None:
            self.owed[record.path] = record

    def _compact(self) -> None:
        oldest = time.time() - _GONE_SECONDS
        self.files = {path: each for path, each in self.files.items() if not each.gone or each.gone > oldest}
        write_atomic(self.store, _lines([*filter(None, [self.start]), *self.files.values()]))
        self._lines = self._kept = len(self.files)


def _lines(records: list[Start | File]) -> bytes:
    return b"\n".join(map(msgspec.json.encode, records))
