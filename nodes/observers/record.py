"""The record node: every event as JSON Lines, in `.switchboard/records`, within a bound on disk."""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from switchboard.common.config.settings import Settings, load_config
from switchboard.common.errors import InputError
from switchboard.common.limits import MIB
from switchboard.common.link import connect
from switchboard.common.paths import state_dir
from switchboard.nodes.observers.feed import Batch, first_offset, observe

_FILES = 8


class RecordSettings(Settings):
    max_mb: float = Field(128, gt=0)


class Records:
    """A file is named after the offset before its first event, and the oldest files give way."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.max_bytes = max_bytes
        self.files = sorted(folder.glob("events-*.jsonl"))
        self.offset = 0

    def recover(self) -> int:
        """Drops a line that a kill left unfinished. Returns the offset of the last event written."""
        if self.files:
            self.offset = int(self.files[-1].stem.removeprefix("events-"))
            with self.files[-1].open("r+b") as file, suppress(ValueError):  # an empty file cannot be mapped
                with mmap.mmap(file.fileno(), 0) as text:
                    size = text.rfind(b"\n") + 1
                    last = first_offset(_lines_backwards(text, size))
                file.truncate(size)
                self.offset = last or self.offset
        return self.offset

    def append(self, batch: Batch) -> None:
        if not self.files or self._size(self.files[-1]) >= self.max_bytes / _FILES:
            self.files.append(self.folder / f"events-{self.offset:012}.jsonl")
        with self.files[-1].open("ab") as file:
            file.write("".join(f"{row}\n" for row in batch).encode())
        self.offset = max(self.offset, first_offset(reversed(batch)))
        while len(self.files) > 1 and sum(map(self._size, self.files)) > self.max_bytes:
            self.files.pop(0).unlink(missing_ok=True)

    @staticmethod
    def _size(path: Path) -> int:
        return path.stat().st_size if path.exists() else 0


def _lines_backwards(text: mmap.mmap, end: int) -> Iterator[str]:
    while end:
        start = text.rfind(b"\n", 0, end - 1) + 1
        yield text[start:end].decode()
        end = start


def main() -> None:
    link = connect()
    try:
        settings = load_config().section("record", RecordSettings)
    except InputError as error:
        print(error, flush=True)
        settings = RecordSettings()
    records = Records(state_dir() / "records", int(settings.max_mb * MIB))
    observe(link, "record", records.append, records.recover)
