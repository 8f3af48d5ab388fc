"""Content by its hash: stored once, and held by runs.

A run holds content through a hard link in its own folder, so deleting that folder lets go of it. The
project's pool has one more link, which serves only to find content that is already there.
"""

import filecmp
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from switchboard.common.errors import InputError
from switchboard.common.files.kinds import SHA256
from switchboard.common.files.saving import sync_folder
from switchboard.common.limits import MIB
from switchboard.common.paths import DRAFT, STATE, project_dir, state_dir

_POOL = "content"


class Content(NamedTuple):
    sha256: str
    size: int


class MissingContentError(InputError):
    def __init__(self, message: str) -> None:
        super().__init__(message, status=404)


class Store:
    """What one run holds. Each `shelf` of a run knows nothing of the others."""

    def __init__(self, run: str, project: Path | None = None, shelf: str = "content") -> None:
        if run in ("", ".", "..") or "/" in run or "\0" in run:
            raise InputError(f"{run!r} is not a run's id.")
        self._project = project or project_dir()
        self._folder = self._project / STATE / "runs" / run / shelf
        self._pool = self._project / STATE / _POOL

    def add(self, data: bytes | Iterable[bytes]) -> Content:
        with self.draft() as draft:
            for chunk in [data] if isinstance(data, bytes) else data:
                draft.write(chunk)
            return draft.keep()

    def add_file(self, path: Path) -> Content:
        return self.add(chunks_of(path))

    @contextmanager
    def draft(self) -> Iterator["Draft"]:
        """Takes content piece by piece, and leaves nothing behind unless it is kept."""
        self._make_folders()
        draft = Draft(self._folder, self._pool)
        try:
            yield draft
        finally:
            draft.discard()

    def holds(self, sha256: str) -> bool:
        return bool(re.fullmatch(SHA256, sha256)) and (self._folder / sha256).is_file()

    def path(self, sha256: str) -> Path:
        """Only to be read: other runs may hold the same file."""
        if not self.holds(sha256):
            raise MissingContentError(f"This run holds no content with the hash {sha256[:64]}.")
        return self._folder / sha256

    def chunks(self, sha256: str) -> Iterator[bytes]:
        """Raises after the last one if the content is damaged."""
        digest = hashlib.sha256()
        for chunk in chunks_of(self.path(sha256)):
            digest.update(chunk)
            yield chunk
        if digest.hexdigest() != sha256:
            raise MissingContentError(f"{self._folder / sha256} was changed after it was stored.")

    def read(self, sha256: str) -> bytes:
        return b"".join(self.chunks(sha256))

    def share(self, sha256: str, other: "Store") -> None:
        """Has another run hold the content too."""
        source = self.path(sha256)
        other._make_folders()
        if other.holds(sha256) or _link(source, other._folder / sha256):
            sync_folder(other._folder)
        else:
            other.add_file(source)

    def share_all(self, other: "Store") -> None:
        for held in self._folder.glob("*"):
            if self.holds(held.name):
                self.share(held.name, other)

    def release(self, sha256: str) -> None:
        with suppress(MissingContentError, FileNotFoundError):
            self.path(sha256).unlink()

    def _make_folders(self) -> None:
        state_dir(self._project)
        run = self._folder.parent
        for folder in (self._pool, run.parent, run, self._folder):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
                sync_folder(folder.parent)


class Draft:
    def __init__(self, folder: Path, pool: Path) -> None:
        self._path = folder / (DRAFT + os.urandom(8).hex())
        self._pool = pool
        self._file = os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400), "wb")
        self._digest = hashlib.sha256()
        self.size = 0

    @property
    def sha256(self) -> str:
        """Of what has been written so far."""
        return self._digest.hexdigest()

    def write(self, data: bytes | memoryview) -> None:
        self._digest.update(data)
        self.size += self._file.write(data)

    def keep(self) -> Content:
        """Once this returns, the content outlives a power cut."""
        self._file.flush()
        pooled, held = self._pool / self.sha256, self._path.with_name(self.sha256)
        twin = self._path.with_suffix(".twin")
        if _link(pooled, twin) and filecmp.cmp(twin, self._path, shallow=False):
            os.replace(twin, held)
        else:
            os.fsync(self._file.fileno())
            os.replace(self._path, held)
            pooled.unlink(missing_ok=True)
            _link(held, pooled)
        twin.unlink(missing_ok=True)
        sync_folder(held.parent)
        return Content(self.sha256, self.size)

    def keep_as(self, sha256: str) -> None:
        """For content that came from elsewhere."""
        if self.sha256 != sha256:
            raise MissingContentError("A file was damaged on its way: its content does not have its hash.")
        self.keep()

    def discard(self) -> None:
        with suppress(OSError):  # a full disk fails the last flush too
            self._file.close()
        self._path.unlink(missing_ok=True)


def sweep(project: Path) -> None:
    """Frees the content that no run holds."""
    for pooled in (project / STATE / _POOL).glob("*"):
        with suppress(FileNotFoundError):
            if pooled.stat().st_nlink == 1:
                pooled.unlink()


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, MIB), b"")


def _link(source: Path, name: Path) -> bool:
    """Fails if the source is absent or has all the links that its disk allows. A copy serves then."""
    try:
        os.link(source, name)
    except OSError:
        return False
    return True
