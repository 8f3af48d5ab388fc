"""What is at a path, as a hash, so that an approval can be bound to it."""

import hashlib
import os
import stat
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_READ_BYTES = 64 << 20  # a larger file is known by its size and times
_TRAILS = 1000


def digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def state_of(target: Path) -> str:
    """A file that was only touched, or saved again as it was, keeps its state."""
    if not os.path.lexists(target):
        return "absent"
    status = target.lstat()
    if stat.S_ISDIR(status.st_mode):
        return digest(*(digest(name, *_outline(target / name)) for name in contents(target)))
    if not stat.S_ISREG(status.st_mode) or status.st_size > _READ_BYTES or not os.access(target, os.R_OK):
        return digest(*_outline(target))
    with target.open("rb") as file:
        return digest(status.st_mode, hashlib.file_digest(file, "sha256").hexdigest())


def contents(folder: Path) -> Iterator[str]:
    """All that is under a folder, in a fixed order. Links are not followed."""
    for parent, folders, files in os.walk(folder):
        folders.sort()
        for name in sorted([*folders, *files]):
            yield os.path.relpath(os.path.join(parent, name), folder)


def _outline(path: Path) -> tuple[int | str, ...]:
    """What tells of a change without reading a file."""
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        return (os.readlink(path),)
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Places(NamedTuple):
    """Where one piece of text stands in a file."""

    starts: tuple[int, ...] = ()
    length: int = 0


class Edit(NamedTuple):
    before: str  # the file's state
    written: Places  # in the text after it
    growth: int  # at each of those places

    def trace_back(self, places: Places) -> Places | None:
        """Where text stood before this edit. None if the edit touched it."""
        starts = []
        for start in places.starts:
            ahead = bisect_right(self.written.starts, start - self.written.length)
            if ahead < bisect_left(self.written.starts, start + places.length):
                return None
            starts.append(start - ahead * self.growth)
        return Places(tuple(starts), places.length)


class Trails:
    """The approved edits that a run has made to each file, with no other change between."""

    def __init__(self) -> None:
        self._trails: OrderedDict[tuple[str, Path], tuple[list[Edit], str]] = OrderedDict()

    def earlier(self, run: str, target: Path, state: str, places: Places) -> Iterator[tuple[str, Places]]:
        """Each former state since which no edit has touched these places, and where they were in it."""
        for edit in reversed(self._leading_to(run, target, state)):
            if (former := edit.trace_back(places)) is None:
                return
            places = former
            yield edit.before, places

    def extend(self, run: str, target: Path, edit: Edit, after: str) -> None:
        self._trails[run, target] = [*self._leading_to(run, target, edit.before), edit], after
        self._trails.move_to_end((run, target))
        if len(self._trails) > _TRAILS:  # its other edits then wait again
            self._trails.popitem(last=False)

    def _leading_to(self, run: str, target: Path, state: str) -> list[Edit]:
        edits, last = self._trails.get((run, target), ([], ""))
        return edits if last == state else []
