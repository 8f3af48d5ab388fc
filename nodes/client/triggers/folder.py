"""The files that a glob names, and whether their writers have finished.

It polls, which also works on network drives and in containers. A look costs little however many files there
are: folders are listed only when they have changed, and the files in them take turns at being checked.
"""

import fcntl
import hashlib
import os
import re
import signal
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from switchboard.common.files import globs

_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", ".swp", "~")
_OFFICE_LOCK = re.compile(r"(?:^|/)~\$[^/]*$")
_FILES_PER_LOOK = 2_000
_LISTED_PER_SECOND = 10_000  # names; a folder counts as ten
_RELIST_SECONDS = 120  # for file systems whose folders' times cannot be trusted
_COARSEST_CLOCK_NS = 2_000_000_000


class Stamp(NamedTuple):
    inode: int
    size: int
    modified: int
    touched: int  # the inode's time, which a move sets too


class Folder:
    def __init__(self, project: Path, pattern: str) -> None:
        self.project = project
        self.pattern = pattern
        self.names: set[str] = set()
        self._folders: dict[str, int | None] = {}  # their times, where a later change is sure to show
        self._listed = self._rests_until = 0.0
        self._turns: list[str] = []

    def relist(self, now: float) -> None:
        """Replaces `names`, if they may have changed."""
        if now < self._rests_until:
            return
        is_recent = bool(self._folders) and now - self._listed < _RELIST_SECONDS
        if is_recent and all(known and known == self._time_of(path) for path, known in self._folders.items()):
            return
        self._folders, folders = {}, {}
        found = self._survey(lambda path: folders.update({path: self._time_of(path)}))
        wanted = self.pattern.lower().rstrip("}")
        endings = tuple(ending for ending in _UNFINISHED if not wanted.endswith(ending))
        self.names = {
            name
            for name in found
            if not name.lower().endswith(endings) and not ("~$" in name and _OFFICE_LOCK.search(name))
        }
        self._folders, self._listed = folders, now
        self._rests_until = now + (len(found) + 10 * len(folders)) // _LISTED_PER_SECOND

    def _survey(self, entering: Callable[[str], None]) -> set[str]:
        """A folder that is named outright, or by a final slash, stands for all the files in it."""
        found = globs.survey(self.pattern, self.project, entering)
        if "*" not in self.pattern or self.pattern.endswith("/"):
            for name in [name for name in found if (self.project / name).is_dir()]:
                inside = os.path.join(globs.escape(name), "**/*")
                found |= globs.survey(inside, self.project, entering)
        return found

    def next_turn(self) -> list[str]:
        """The names to check for a change in place, which does not show in their folder's time."""
        self._turns = self._turns or list(self.names)
        turn = self._turns[-_FILES_PER_LOOK:]
        del self._turns[-_FILES_PER_LOOK:]
        return turn

    def stamp(self, name: str) -> Stamp | None:
        """None for what has gone, or is no ordinary file."""
        try:
            facts = os.stat(os.path.join(self.project, name))
        except OSError:
            return None
        if not stat.S_ISREG(facts.st_mode):
            return None
        return Stamp(facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)

    def is_being_written(self, name: str) -> bool:
        path = self.project / name
        is_placeholder = os.path.exists(f"{path}.part") and path.stat().st_size == 0  # as Firefox makes one
        return is_placeholder or _is_open_for_writing(path)

    def digest(self, name: str) -> str:
        with open(self.project / name, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]

    def _time_of(self, folder: str) -> int | None:
        with suppress(OSError):
            touched = os.stat(os.path.join(self.project, folder)).st_ctime_ns
            if time.time_ns() - touched > _COARSEST_CLOCK_NS:
                return touched
        return None


def _is_open_for_writing(path: Path) -> bool:
    """Linux refuses a read lease on such a file. It tells only the file's owner, and root."""
    handle = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        fcntl.fcntl(handle, fcntl.F_SETSIG, signal.SIGURG)  # a writer that comes now would send a fatal SIGIO
        fcntl.fcntl(handle, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(handle)
    return False
