"""What the files that a glob names hold, as hashes. All of it blocks."""

import hashlib
import os
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from switchboard.common.errors import InputError
from switchboard.common.files import globs
from switchboard.common.paths import STATE

_PASSED_OVER = (STATE, ".git", "__pycache__")  # inside a folder; merely using its files changes these
_SMALL_BYTES = 64 << 10  # reading such a file costs little more than asking for its status
_SETTLED_NS = 2 * 10**9  # more than any timestamp's tick
_REMEMBERED = 100_000
# On these, every write moves the file's ctime, which no program can set, by this machine's clock.
_TRUSTED = ("ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "overlay")

_remembered: dict[str, str] = {}  # hashes, by status


class Found(NamedTuple):
    path: str
    mode: int  # of what a link leads to; 0 if that is nothing
    link: str
    size: int = 0
    device: int = 0
    changed_ns: int = 0
    status: str = ""  # of a file; differs after any write, unless that came in the same tick


Listing = dict[str, Found]  # by name


class Fingerprints:
    """`known` has hashes by status, from an earlier look. With `confined`, no path may leave the folder."""

    def __init__(self, folder: Path, confined: bool = False, known: Mapping[str, str] | None = None) -> None:
        self.hashes: dict[str, str] = {}  # for a later look's `known`
        self._folder = folder
        self._inside = Path(os.path.realpath(folder)) if confined else None
        self._known = known or {}

    def listing(self, pattern: str) -> Listing:
        """A folder stands for all the files in it. Raises InputError for a path that is not there."""
        literal = globs.literal(pattern)
        names = [literal] if literal else globs.find(pattern, self._folder, self._inside)
        listing: Listing = {}
        with self._reading():
            for name in names:
                listing.update(self._walk(name))
        if literal and (top := listing.get(literal)):
            if not top.mode:
                raise InputError(f"{literal} is a link to {top.link}, which is not there.")
            if not (stat.S_ISREG(top.mode) or stat.S_ISDIR(top.mode)):
                raise InputError(f"{literal} is no file and no folder.")
        return {os.path.normpath(name): found for name, found in listing.items()}

    def content(self, found: Found) -> str:
        """Differs whenever what a program would see there does."""
        if not stat.S_ISREG(found.mode):
            return f"{stat.S_IFMT(found.mode)} {found.link}"
        with self._reading(found.path):
            return f"{self._hash(found)} {bool(found.mode & stat.S_IXUSR)} {found.link}"

    def content_at(self, name: str) -> str:
        with self._reading():
            return self.content(self._look(name))

    def _walk(self, top: str) -> Iterator[tuple[str, Found]]:
        pending: list[tuple[str, tuple[str, ...]]] = [(top, ())]
        while pending:
            name, above = pending.pop()
            found = self._look(name)
            inner: list[str] = []
            if stat.S_ISDIR(found.mode) and (real := os.path.realpath(found.path)) not in above:
                inner = [each for each in os.listdir(found.path) if each not in _PASSED_OVER]
                pending += [(os.path.join(name, each), (*above, real)) for each in inner]
            if found.link or not inner:
                yield name, found

    def _look(self, name: str) -> Found:
        path = os.path.join(self._folder, name)
        if self._inside:
            real = Path(os.path.realpath(path))
            if not real.is_relative_to(self._inside) or STATE in real.parts:
                raise InputError(f"{name} is outside the workspace, and a model chose this step.")
        seen, link = os.lstat(path), ""
        if stat.S_ISLNK(seen.st_mode):
            link = os.readlink(path)
            try:
                seen = os.stat(path)
            except PermissionError:
                raise
            except OSError:
                return Found(path, 0, link)
        if not stat.S_ISREG(seen.st_mode):
            return Found(path, seen.st_mode, link)
        return Found(path, seen.st_mode, link, seen.st_size, seen.st_dev, seen.st_ctime_ns, _status(seen))

    def _hash(self, found: Found) -> str:
        if found.size <= _SMALL_BYTES:
            return _read(found.path)
        digest = _remembered.get(found.status) or self._known.get(found.status)
        if digest is None:
            is_settled = time.time_ns() - found.changed_ns > _SETTLED_NS
            if not (is_settled and _keeps_change_times(found.device)):
                return _read(found.path)
            digest = _read(found.path, flush=True)
            if _status(os.stat(found.path)) != found.status:
                return digest
            if len(_remembered) >= _REMEMBERED:
                _remembered.clear()
            _remembered[found.status] = digest
        self.hashes[found.status] = digest
        return digest

    @contextmanager
    def _reading(self, path: str = "") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            name = str(error.filename or path).removeprefix(f"{self._folder}/")
            if isinstance(error, FileNotFoundError):
                raise InputError(f"there is no file or folder {name}.") from None
            raise InputError(f"cannot read {name}: {error.strerror}.") from None


def _read(path: str, flush: bool = False) -> str:
    """A write through a memory map moves no timestamp while its page is dirty, which `flush` ends."""
    digest = hashlib.sha256()
    handle = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # it may have become a pipe
    try:
        if flush:
            os.fdatasync(handle)
        while chunk := os.read(handle, 4 * _SMALL_BYTES):
            digest.update(chunk)
    finally:
        os.close(handle)
    return digest.hexdigest()


def _status(seen: os.stat_result) -> str:
    return f"{seen.st_dev}:{seen.st_ino}:{seen.st_size}:{seen.st_mtime_ns}:{seen.st_ctime_ns}"


@cache
def _keeps_change_times(device: int) -> bool:
    number = f"{os.major(device)}:{os.minor(device)}"
    mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    kinds = (line.partition(" - ")[2].split()[0] for line in mounts if line.split()[2] == number)
    return next(kinds, "") in _TRUSTED
