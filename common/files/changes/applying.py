"""Makes changes on disk. After a stop at any point, each path is still known for what it is."""

import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import zip_longest
from pathlib import Path

from switchboard.common.files.changes.change_set import ChangeSet, StaleError, is_blocked
from switchboard.common.files.changes.items import (
    Change,
    Item,
    found,
    is_file,
    is_folder,
    is_real_folder,
    item_at,
    parents,
    part_of,
)
from switchboard.common.files.changes.watch import Watch
from switchboard.common.files.saving import IRREPLACEABLE, copy_attributes, sync_folder
from switchboard.common.files.store import Store, chunks_of
from switchboard.common.paths import DRAFT

_OVERTAKEN = (errno.ENOENT, errno.ENOTDIR, errno.EEXIST, errno.ENOTEMPTY)  # not of a path that is as checked


def make(root: Path, changes: list[Change], store: Store, watch: Watch) -> None:
    """Makes changes and flushes them to the disk. Raises StaleError at the first that has gone stale."""
    for change in changes:
        if change.before and is_folder(change.before) and is_real_folder(root, change.path):
            _set_folder_mode(root, change, change.before.mode | stat.S_IRWXU, watch)
    for change in reversed(changes):
        if _clears_its_place(change):
            with _named(change):
                _remove(root, change, watch)
    for change in changes:
        if change.after:
            with _named(change):
                _create(root / change.path, change, change.after, store, watch)
    for folder in {os.path.dirname(change.path) for change in changes}:
        if is_real_folder(root, folder):
            with suppress(PermissionError):  # a folder may take files, and yet not be readable
                sync_folder(root / folder)
    for change in reversed(changes):
        if change.after and is_folder(change.after):
            _set_folder_mode(root, change, change.after.mode, watch)


def finish(root: Path, changes: list[Change], store: Store) -> list[str]:
    """Makes what is left of changes that were begun. Returns the paths that others have changed since."""
    for change in changes:
        if is_real_folder(root, os.path.dirname(change.path)):
            with suppress(OSError):
                _draft_of(root / change.path).unlink()
    left, foreign, watch = {}, set(), Watch(root, changes)
    for change in changes:
        now = found(root, change.path, change.before, change.after)
        watch.expect(change.path, now)
        if is_folder(now) and is_folder(change.after):
            left[change.path] = change._replace(before=now)  # it may have to be opened for what it holds
        elif now == change.after or _was_appended(root, change, now, store):
            continue
        elif rest := _rest_of(root, change, now, store):
            left[change.path] = rest
        else:
            foreign.add(change.path)
    for change in reversed(list(left.values())):
        if is_blocked(root, change, left):
            foreign.add(left.pop(change.path).path)
    for path in [path for path in left if foreign.intersection(parents(path))]:
        foreign.add(left.pop(path).path)
    try:
        make(root, list(left.values()), store, watch)
    except StaleError as error:
        others = [change for change in changes if change.path not in error.paths]
        return sorted([*error.paths, *finish(root, others, store)])
    return sorted(foreign)


def take_back(root: Path, changes: list[Change], store: Store) -> list[str]:
    """Returns the paths that others have changed since, which stay as they are."""
    inverse = [change.inverse() for change in changes if not change.before or change.before.kind != "other"]
    return finish(root, list(ChangeSet(root, inverse)), store)


# What a stop may have left.


def _rest_of(root: Path, change: Change, now: Item | None, store: Store) -> Change | None:
    """The change from what is there now. None if no stop explains that."""
    if now == change.before:
        return change._replace(is_loose=False)
    if now is None:
        return change._replace(before=None) if _clears_its_place(change) else None
    if is_folder(now):
        return change._replace(before=now) if is_folder(change.before) else None
    if not (is_file(now) and is_file(change.before) and is_file(change.after)):
        return None
    if change.tail and _holds_part_of_tail(root / change.path, change, now, store):
        return change._replace(is_loose=False)
    if change.is_loose or (not change.tail and _is_half_overwritten(root / change.path, change, now, store)):
        return change
    return None


def _holds_part_of_tail(file: Path, change: Change, now: Item, store: Store) -> bool:
    assert change.before and change.after
    short, long = sorted([change.before.size, change.after.size])
    if not short < now.size < long:
        return False
    written = zip(part_of(file, short), part_of(store.path(change.tail), 0, now.size - short), strict=True)
    return all(mine == theirs for mine, theirs in written)


def _was_appended(root: Path, change: Change, now: Item | None, store: Store) -> bool:
    """Other programs may have added to the file before and after."""
    if not (change.is_loose and change.before and now and now.kind in ("file", "other")):
        return False
    tail, seen = store.read(change.tail), b""
    for chunk in part_of(root / change.path, change.before.size):
        seen = seen[-len(tail) :] + chunk
        if tail in seen:
            return True
    return False


def _is_half_overwritten(file: Path, change: Change, now: Item, store: Store) -> bool:
    """Whether each byte is the old file's or the new one's."""
    assert change.before and change.after
    if not change.keeps_links or now.size < min(change.before.size, change.after.size):
        return False
    old, new = (chunks_of(store.path(item.content)) for item in (change.before, change.after))
    for chunk, *either in zip_longest(chunks_of(file), old, new, fillvalue=b""):
        if chunk not in either:
            for byte, *known in zip_longest(chunk, *either):
                if byte is not None and byte not in known:
                    return False
    return True


# Each kind of change.


def _clears_its_place(change: Change) -> bool:
    """Anything but a folder is replaced in one step."""
    if change.before is None:
        return False
    return change.after is None or is_folder(change.before) != is_folder(change.after)


def _remove(root: Path, change: Change, watch: Watch) -> None:
    watch.claim(change)
    if is_folder(change.before):
        (root / change.path).rmdir()
    else:
        (root / change.path).unlink()
    watch.expect(change.path, None)


def _create(place: Path, change: Change, item: Item, store: Store, watch: Watch) -> None:
    if item.kind == "folder":
        watch.claim(change)
        if not is_folder(change.before):
            mode = item.mode | stat.S_IRWXU  # a command that starts now takes it for the folder's own
            place.mkdir(mode)
            _set_mode(place, mode)
            watch.expect(change.path, item_at(place))
    elif change.tail:
        watch.claim(change)
        _resize(place, change, store)
    elif item.kind == "file":
        _save(place, change, item, store, watch)
    else:
        with _replacing(place, change, watch) as draft:
            if item.kind == "link":
                draft.symlink_to(item.content)
            else:
                os.mkfifo(draft)
                _set_mode(draft, item.mode)


def _resize(file: Path, change: Change, store: Store) -> None:
    assert change.before and change.after
    with open(os.open(file, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW), "ab") as opened:
        if change.growth < 0:
            opened.truncate(change.after.size)
        else:
            written = 0 if change.is_loose else opened.tell() - change.before.size
            opened.writelines(part_of(store.path(change.tail), written))
        opened.flush()
        os.fsync(opened.fileno())


def _save(file: Path, change: Change, item: Item, store: Store, watch: Watch) -> None:
    old = file.lstat() if change.before and change.before.kind in ("file", "other") else None
    is_shared = old is not None and change.keeps_links and stat.S_ISREG(old.st_mode)
    if old and is_shared and old.st_nlink > 1:
        watch.claim(change)
        return _overwrite(file, item, store)
    try:
        with (
            _replacing(file, change, watch) as draft,
            open(draft, "xb", opener=partial(os.open, mode=0o600)) as opened,
        ):
            opened.writelines(store.chunks(item.content))
            opened.flush()
            if is_shared:
                copy_attributes(file, draft)
            elif old:
                with suppress(OSError):  # they are not worth a write through the file's other names
                    copy_attributes(file, draft)
            _set_mode(draft, item.mode)
            if change.modified_ns is not None:
                os.utime(draft, ns=(change.modified_ns, change.modified_ns))
            os.fsync(opened.fileno())
    except OSError as error:
        if not is_shared or error.errno not in IRREPLACEABLE:
            raise
        watch.claim(change)
        _overwrite(file, item, store)


def _overwrite(file: Path, item: Item, store: Store) -> None:
    """For a file that a new one cannot stand in for."""
    with open(os.open(file, os.O_WRONLY | os.O_NOFOLLOW), "wb") as opened:
        opened.writelines(store.chunks(item.content))
        opened.truncate()
        _set_mode(file, item.mode)
        os.fsync(opened.fileno())


@contextmanager
def _replacing(place: Path, change: Change, watch: Watch) -> Iterator[Path]:
    draft = _draft_of(place)
    try:
        yield draft
        watch.claim(change)
        os.replace(draft, place)
    except Exception:
        with suppress(OSError):
            draft.unlink()
        raise


def _draft_of(place: Path) -> Path:
    """Its name follows from the file's, so that one left by a crash is found."""
    return place.with_name(DRAFT + hashlib.sha256(os.fsencode(place.name)).hexdigest()[:16])


def _set_mode(place: Path, mode: int) -> None:
    if stat.S_IMODE(place.lstat().st_mode) != mode:
        with suppress(PermissionError):  # a file system without modes, such as FAT
            place.chmod(mode)


def _set_folder_mode(root: Path, change: Change, mode: int, watch: Watch) -> None:
    watch.claim(change)
    _set_mode(root / change.path, mode)
    watch.expect(change.path, item_at(root / change.path))


@contextmanager
def _named(change: Change) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _OVERTAKEN:
            raise StaleError([change.path]) from None
        raise OSError(error.errno, error.strerror, change.path) from None
