"""What is at a path, and one path's change. No link is ever followed."""

import hashlib
import os
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from switchboard.common import limits
from switchboard.common.files.store import chunks_of

KEPT_BYTES = 256 * limits.MIB  # of a file that is replaced or deleted
_SECOND = 1_000_000_000


class Item(NamedTuple):
    """An `other` cannot be made again: a socket, a device, or a file that is too large or cannot be read."""

    kind: Literal["file", "folder", "link", "pipe", "other"]
    mode: int = 0
    size: int = 0
    content: str = ""  # a file's SHA-256, a link's target, or when an `other` was last changed


class Change(NamedTuple):
    path: str
    before: Item | None
    after: Item | None
    tail: str = ""  # if one file is the start of the other, the hash of the rest. Only that is kept.
    keeps_links: bool = False  # the file's other names get the new content too
    is_loose: bool = False  # the tail goes after whatever the file holds by then
    modified_ns: int | None = None  # the new file's time, by which build tools go
    inode: int = 0  # once it is applied: of the file that it found, if that had other names too

    @classmethod
    def parse(cls, fields: list[Any]) -> "Change":
        path, before, after, *rest = fields
        return cls(path, before and Item(*before), after and Item(*after), *rest)

    @property
    def growth(self) -> int:
        return (self.after.size if self.after else 0) - (self.before.size if self.before else 0)

    @property
    def removes_folder(self) -> bool:
        return is_folder(self.before) and not is_folder(self.after)

    def inverse(self) -> "Change":
        return Change(self.path, self.after, self.before, self.tail, self.keeps_links)


def is_folder(item: Item | None) -> bool:
    return item is not None and item.kind == "folder"


def is_file(item: Item | None) -> bool:
    return item is not None and item.kind == "file"


def item_at(path: Path, read_bytes: int = 0) -> Item | None:
    """A file that is too large to keep is not read, unless it has at most `read_bytes`."""
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    mode = stat.S_IMODE(status.st_mode)
    if stat.S_ISLNK(status.st_mode):
        return Item("link", content=os.readlink(path))
    if stat.S_ISDIR(status.st_mode):
        return Item("folder", mode)
    if stat.S_ISFIFO(status.st_mode):
        return Item("pipe", mode)
    is_small = status.st_size <= max(KEPT_BYTES, read_bytes)
    if stat.S_ISREG(status.st_mode) and is_small and os.access(path, os.R_OK):
        return file_item(chunks_of(path), mode)
    return Item("other", mode, status.st_size, str(status.st_mtime_ns))


def file_item(chunks: Iterable[bytes], mode: int = 0) -> Item:
    digest, size = hashlib.sha256(), 0
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
    return Item("file", mode, size, digest.hexdigest())


def found(root: Path, path: str, *expected: Item | None) -> Item | None:
    """What is at a path, in a form that can be compared with the `expected`. Nothing is behind a link."""
    if not is_real_folder(root, os.path.dirname(path)):
        return None
    largest = max((item.size for item in expected if item and item.kind == "file"), default=0)
    return item_at(root / path, largest)


def is_real_folder(root: Path, path: str) -> bool:
    if not path:
        return root.is_dir()
    place = os.path.join(root, path)
    return is_real_folder(root, os.path.dirname(path)) and os.path.isdir(place) and not os.path.islink(place)


def is_settled(status: os.stat_result) -> bool:
    """Whether the next change will show in its times. One in the same tick of their clock would not."""
    tick = _SECOND // 50 if status.st_ctime_ns % _SECOND else 2 * _SECOND
    return time.time_ns() - status.st_ctime_ns > tick


def parents(path: str) -> Iterator[str]:
    """From the nearest up, without the root."""
    while path := os.path.dirname(path):
        yield path


def part_of(file: Path, start: int = 0, size: int | None = None) -> Iterator[bytes]:
    with file.open("rb") as opened:
        left = os.fstat(opened.fileno()).st_size - start if size is None else size
        opened.seek(start)
        while left > 0 and (chunk := opened.read(min(left, limits.MIB))):
            left -= len(chunk)
            yield chunk
