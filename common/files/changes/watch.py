"""Tells whether something else has changed a path while its change waits for its turn."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from switchboard.common.files.changes.change_set import StaleError
from switchboard.common.files.changes.items import Change, Item, found, is_folder, is_real_folder, is_settled


class Watch:
    """Make it before the paths are checked. A file is then read again only if its status has changed."""

    def __init__(self, root: Path, changes: Iterable[Change]) -> None:
        self._root = root
        self._expected = {change.path: change.before for change in changes}
        self._stamps = {path: self._stamp(path) for path, item in self._expected.items() if item}
        self._claimed: set[str] = set()

    def expect(self, path: str, item: Item | None) -> None:
        self._expected[path] = item

    def claim(self, change: Change) -> None:
        """The last thing before a path is changed. Raises StaleError if it is not as expected."""
        if not change.is_loose and not self._is_as_expected(change.path):
            raise StaleError([change.path])
        self._claimed.add(change.path)

    def has_begun(self, change: Change) -> bool:
        """Not if all that there is to take back is a folder's mode, and another has set that since."""
        if change.path not in self._claimed:
            return False
        is_same_folder = is_folder(change.before) and is_folder(self._expected[change.path])
        return not is_same_folder or self._is_as_expected(change.path)

    def _is_as_expected(self, path: str) -> bool:
        stamp, expected = self._stamps.get(path), self._expected[path]
        if stamp and stamp == self._stamp(path):
            return True
        if expected is None:
            return is_real_folder(self._root, os.path.dirname(path)) and not os.path.lexists(
                self._root / path
            )
        return found(self._root, path, expected) == expected

    def _stamp(self, path: str) -> tuple[int, ...] | None:
        with suppress(OSError):
            if is_settled(status := (self._root / path).lstat()):
                return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return None
