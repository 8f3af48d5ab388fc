"""What is at a path, as a hash, so that an approval can be bound to it."""

import hashlib
import os
import stat
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path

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


class Trails:
    """The states through which a run's approved edits have led each file, with no other change between."""

    def __init__(self) -> None:
        self._trails: OrderedDict[tuple[str, Path], list[str]] = OrderedDict()

    def leading_to(self, run: str, target: Path, state: str) -> list[str]:
        trail = self._trails.get((run, target), [])
        return trail[:-1] if trail[-1:] == [state] else []

    def extend(self, run: str, target: Path, before: str, after: str) -> None:
        self._trails[run, target] = [*self.leading_to(run, target, before), before, after]
        self._trails.move_to_end((run, target))
        if len(self._trails) > _TRAILS:  # its other edits then wait again
            self._trails.popitem(last=False)
