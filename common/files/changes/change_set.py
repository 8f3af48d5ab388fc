"""Changes to many paths of one folder, worked out before any is made."""

import errno
import hashlib
import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from switchboard.common.errors import InputError
from switchboard.common.files.changes import showing
from switchboard.common.files.changes.items import (
    Change,
    Item,
    file_item,
    found,
    is_file,
    is_folder,
    is_real_folder,
    item_at,
    part_of,
)
from switchboard.common.files.store import Store, chunks_of
from switchboard.common.paths import STATE

Source = Callable[[], Iterable[bytes]]

_LARGE_BYTES = 64 << 10  # of a file that is not kept again each time that it grows


class StaleError(InputError):
    """Nothing was changed, because these paths are no longer as they were."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__(f"{showing.listed(paths)} changed meanwhile, so nothing was applied.", status=409)
        self.paths = paths


class ChangeSet:
    """Building one only reads. Paths are relative to `root`, and parents come before what they hold."""

    def __init__(self, root: Path, changes: Iterable[Change] = (), store: Store | None = None) -> None:
        self.root = Path(os.path.realpath(root))
        self.sources: dict[str, Source] = {}  # by hash, of content that is not in the store yet
        self._changes = {change.path: change for change in changes}
        self._store = store

    def __iter__(self) -> Iterator[Change]:
        """A folder comes before what it holds."""
        changes = (change for change in self._changes.values() if change.before != change.after)
        return iter(sorted(changes, key=lambda change: change.path.split("/")))

    def __bool__(self) -> bool:
        return any(change.before != change.after for change in self._changes.values())

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self]

    @property
    def reached(self) -> list[str]:
        """With the paths that already are as they are to be."""
        return list(self._changes)

    @property
    def state(self) -> str:
        """Differs whenever the change does, or what it starts from."""
        facts = [(change.path, change.before, change.after) for change in self]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def reaches(self, path: str) -> bool:
        return path in self._changes

    def diff(self) -> str:
        return showing.diff(self.root, list(self), self.content)

    # Building.

    def put(self, path: str, source: Path) -> None:
        """The path becomes what `source` is: a file, a link, a pipe, or a folder without what it holds."""
        status = source.lstat()
        after = item_at(source, status.st_size)
        if after is None or after.kind == "other":
            if stat.S_ISREG(status.st_mode):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(source))
            return self.remove(path)
        change = Change(path, self._before(path, after), after)
        if after.kind == "file":
            change = self._with_content(change, partial(part_of, source))
            change = change._replace(modified_ns=status.st_mtime_ns)
        self._add(change)

    def write(self, path: str, data: bytes, umask: int = 0o022) -> None:
        """A file that is there keeps its mode, its owner and its other names."""
        before = self._before(path)
        if before and before.kind == "link":
            raise OSError(errno.ELOOP, "this is a link, and no link is followed", path)
        if is_file(before) and not os.access(self.root / path, os.W_OK):  # a rename would not notice
            raise PermissionError(errno.EACCES, "the file is read-only", path)
        mode = before.mode if before and before.kind in ("file", "other") else 0o666 & ~umask
        change = Change(path, before, file_item([data], mode), keeps_links=True)
        self._make_parent(path, umask)
        self._add(self._with_content(change, lambda start: [data[start:]]))

    def append(self, path: str, data: bytes, umask: int = 0o022) -> None:
        """In place, so that other programs can append to the file too."""
        if earlier := self._changes.get(path):
            return self.write(path, self._planned_content(earlier) + data, umask)
        file = self.root / path
        if not is_real_folder(self.root, os.path.dirname(path)) or file.is_symlink() or not file.is_file():
            return self.write(path, data, umask)
        _check_path(path)
        status = file.stat()
        before = file_item(part_of(file, 0, status.st_size), stat.S_IMODE(status.st_mode))
        after = file_item(chain(part_of(file, 0, before.size), [data]), before.mode)
        tail = file_item([data]).content
        self.sources[tail] = lambda: [data]
        self._add(Change(path, before, after, tail, keeps_links=True, is_loose=True))

    def make_folder(self, path: str, umask: int = 0o022) -> None:
        """With the folders above it."""
        if is_folder(planned := self._planned(path)):
            return
        if planned is not None:
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)
        parent = os.path.dirname(path)
        self._make_parent(path, umask)
        above = self._planned(parent) if parent else item_at(self.root)
        inherited = above.mode & stat.S_ISGID if above else 0
        self._add(Change(path, self._before(path), Item("folder", 0o777 & ~umask | inherited)))

    def remove(self, path: str) -> None:
        """With all that it holds."""
        self._add(Change(path, self._before(path), None))

    def _make_parent(self, path: str, umask: int) -> None:
        if parent := os.path.dirname(path):
            try:
                self.make_folder(parent, umask)
            except FileExistsError:
                raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), parent) from None

    def _add(self, change: Change) -> None:
        path, earlier = change.path, self._changes.get(change.path)
        if change.after and "/" in path and not is_folder(self._planned(os.path.dirname(path))):
            raise InputError(f"{path} is in no folder. Put {os.path.dirname(path)} first.")
        self._changes[path] = change
        if earlier and is_folder(earlier.after) and not is_folder(change.after):
            for inner in [each for each in self._changes if each.startswith(f"{path}/")]:
                self._changes[inner] = Change(inner, self._changes[inner].before, None)
        if change.removes_folder:
            for name in os.listdir(self.root / path):
                self.remove(f"{path}/{name}")

    def _before(self, path: str, after: Item | None = None) -> Item | None:
        _check_path(path)
        return self._changes[path].before if path in self._changes else found(self.root, path, after)

    def _planned(self, path: str) -> Item | None:
        return self._changes[path].after if path in self._changes else self._before(path)

    def _planned_content(self, change: Change) -> bytes:
        if change.after is None or change.after.kind != "file":
            return b""
        if change.tail:
            start = part_of(self.root / change.path, 0, change.after.size - change.growth)
            return b"".join(chain(start, self.content(change.tail)))
        return b"".join(self.content(change.after.content))

    def _with_content(self, change: Change, bytes_from: Callable[[int], Iterable[bytes]]) -> Change:
        before, after, file = change.before, change.after, self.root / change.path
        assert after
        is_large = before and before.kind == "file" and before.size >= _LARGE_BYTES
        if before and is_large and before.mode == after.mode and change.growth > 0:
            rest = partial(bytes_from, before.size)
            may_grow_in_place = change.keeps_links or file.stat().st_nlink == 1
            if may_grow_in_place and file_item(chain(chunks_of(file), rest()), after.mode) == after:
                tail = file_item(rest()).content
                self.sources[tail] = rest
                return change._replace(tail=tail)
        self.sources[after.content] = partial(bytes_from, 0)
        return change

    # Whether it still holds.

    def stale(self) -> list[str]:
        """The paths that are no longer as they were."""
        changes = {change.path: change for change in self}
        return [
            path
            for path, change in changes.items()
            if not self._starts_from(change) or is_blocked(self.root, change, changes)
        ]

    def touched_since(self, time_ns: int) -> list[str]:
        """Those of `reached` whose file or link was changed since then, even into what it is to be."""
        return [path for path, change in self._changes.items() if self._was_touched(change, time_ns)]

    def _starts_from(self, change: Change) -> bool:
        file = self.root / change.path
        if change.is_loose:
            return file.is_file() and not file.is_symlink()
        now = found(self.root, change.path, change.before)
        was_made_by_another = change.before is None and is_folder(now) and is_folder(change.after)
        return now == change.before or was_made_by_another

    def _was_touched(self, change: Change, since_ns: int) -> bool:
        if change.before is None or is_folder(change.before):
            return False
        try:
            return (self.root / change.path).lstat().st_ctime_ns >= since_ns
        except (FileNotFoundError, NotADirectoryError):
            return True

    # Content.

    def content(self, sha256: str) -> Iterable[bytes]:
        if sha256 in self.sources:
            return self.sources[sha256]()
        if self._store is None:  # it was a file's, when the change was worked out
            raise StaleError([each.path for each in self if each.before and each.before.content == sha256])
        return self._store.chunks(sha256)

    def keep(self, store: Store) -> None:
        """Stores all that is needed to make the changes, and to take them back."""
        for change in self:
            for sha256, source in self._needs(change):
                if not store.holds(sha256) and not _add_exactly(store, sha256, source):
                    raise StaleError([change.path])
        self._store, self.sources = store, {}

    def _needs(self, change: Change) -> Iterator[tuple[str, Source]]:
        if change.tail:
            yield change.tail, partial(self.content, change.tail)
            return
        if change.before and is_file(change.before):
            yield change.before.content, partial(chunks_of, self.root / change.path)
        if change.after and is_file(change.after):
            yield change.after.content, partial(self.content, change.after.content)


def is_blocked(root: Path, change: Change, changes: dict[str, Change]) -> bool:
    """Whether its folder is gone, or the folder that it removes holds something that is to stay."""
    parent = os.path.dirname(change.path)
    if change.after and parent not in changes and not is_real_folder(root, parent):
        return True
    if change.removes_folder and is_real_folder(root, change.path):
        return any(f"{change.path}/{name}" not in changes for name in os.listdir(root / change.path))
    return False


def _check_path(path: str) -> None:
    names = path.split("/")
    if "\0" in path or any(name in ("", ".", "..") for name in names):
        raise InputError(f"{path!r} is not a plain path inside the workspace.")
    if any(name.casefold() == STATE for name in names):
        raise InputError(f"{path} is in {STATE}/, which holds Switchboard's own state.")


def _add_exactly(store: Store, sha256: str, source: Source) -> bool:
    with store.draft() as draft:
        try:
            for chunk in source():
                draft.write(chunk)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return False
        return draft.sha256 == sha256 and bool(draft.keep())
