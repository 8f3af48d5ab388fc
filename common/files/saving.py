"""Puts bytes into a user's file, and leaves all else about it as it was.

A `umask` gives new files and folders their mode. Without one, this process's own applies.
"""

import errno
import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from functools import partial
from io import FileIO
from pathlib import Path

from switchboard.common.errors import InputError
from switchboard.common.paths import DRAFT, write_atomic

# The folder is closed to us, the owner or an attribute is not ours to give, or the file is a mount point.
IRREPLACEABLE = (errno.EACCES, errno.EPERM, errno.EINVAL, errno.ENOTSUP, errno.EBUSY, errno.EROFS)


def make_folders(folder: Path, umask: int | None = None) -> None:
    missing = [each for each in (folder, *folder.parents) if not each.is_dir()]
    for each in reversed(missing):
        each.mkdir(0o777 & ~(umask or 0), exist_ok=True)
        if umask is not None:
            _set_mode(each, 0o777 & ~umask)


def replace_file(path: Path, data: bytes, umask: int | None = None) -> None:
    """Creates a file, or replaces its content and keeps its owner, mode, attributes and links."""
    path = Path(os.path.realpath(path))
    _make_parent(path, umask)
    try:
        old = path.stat()
    except FileNotFoundError:
        mode = 0o666 & ~(umask or 0)
        return write_atomic(path, data, mode, None if umask is None else partial(_set_mode, mode=mode))
    if not os.access(path, os.W_OK):  # a rename would not notice
        raise PermissionError(errno.EACCES, "the file is read-only")
    if old.st_nlink == 1:
        try:
            return write_atomic(path, data, prepare=partial(copy_attributes, path))
        except OSError as error:
            if error.errno not in IRREPLACEABLE:
                raise
    _overwrite(path, data)


def append_to_file(path: Path, data: bytes, umask: int | None = None) -> None:
    """In place, so that other programs can append to the file too."""
    if not os.path.lexists(path):
        return replace_file(path, data, umask)
    with FileIO(path, "a") as file:
        size = file.tell()
        try:
            _write_all(file, data)
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise


def sync_folder(folder: Path) -> None:
    """Has the names in a folder outlive a power cut."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def _make_parent(path: Path, umask: int | None) -> None:
    if not path.parent.exists():
        make_folders(path.parent, umask)


def _set_mode(path: Path, mode: int) -> None:
    """Gives back what this process's umask took from a new file or folder."""
    made = stat.S_IMODE(path.stat().st_mode)
    if mode & ~made:
        with suppress(PermissionError):  # a file system without modes, such as FAT
            path.chmod(made | mode)


def copy_attributes(source: Path, draft: Path) -> None:
    if sys.platform != "linux":
        raise OSError(errno.ENOTSUP, "Python reads extended attributes only on Linux")
    old, new = source.stat(), draft.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        os.chown(draft, old.st_uid, old.st_gid)
    wanted, inherited = (
        {name: os.getxattr(file, name) for name in os.listxattr(file)} for file in (source, draft)
    )
    for name in inherited.keys() - wanted.keys():
        os.removexattr(draft, name)
    for name, value in wanted.items() - inherited.items():
        os.setxattr(draft, name, value)
    draft.chmod(stat.S_IMODE(old.st_mode))


def _overwrite(path: Path, data: bytes) -> None:
    """For a file that a new one cannot stand in for. A copy of it is on disk until the change is."""
    with FileIO(path, "r+") as file:
        copy = _copy_of(path)
        try:
            _write_all(file, data)
            file.truncate()
            os.fsync(file.fileno())
        except BaseException:
            _restore(path, copy)
            copy.unlink()
            raise
        copy.unlink()


def _copy_of(path: Path) -> Path:
    folder = path.parent if os.access(path.parent, os.W_OK) else None
    handle, name = tempfile.mkstemp(dir=folder, prefix=DRAFT, suffix=".old")
    try:
        with open(handle, "wb") as copy, path.open("rb") as original:
            shutil.copyfileobj(original, copy)
            copy.flush()
            os.fsync(handle)
    except BaseException:
        os.unlink(name)
        raise
    return Path(name)


def _restore(path: Path, copy: Path) -> None:
    """Over the blocks that the file already has, which a full disk allows."""
    try:
        with path.open("r+b") as file, copy.open("rb") as original:
            shutil.copyfileobj(original, file)
            file.truncate()
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(
            f"{error.strerror}. {path.name} may be damaged; what it held is in {copy}."
        ) from None


def _write_all(file: FileIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
