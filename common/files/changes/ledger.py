"""The changes that each run has applied, and the one change set that is being applied now.

The intent is on disk before the first byte changes. Whoever takes the lock next finishes it.
"""

import fcntl
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.files.changes import applying
from switchboard.common.files.changes.change_set import ChangeSet, StaleError
from switchboard.common.files.changes.items import Change, found, is_file, is_folder, is_real_folder
from switchboard.common.files.changes.showing import listed, shown
from switchboard.common.files.changes.watch import Watch
from switchboard.common.files.saving import sync_folder
from switchboard.common.files.store import MissingContentError, Store
from switchboard.common.paths import STATE, project_dir, state_dir, write_atomic


@dataclass
class Record:
    """One change set. It has no `step` if it undid others."""

    run: str
    step: str = ""
    attempt: int = 0
    note: Any = None  # what its step is to say
    root: str = ""  # relative to the project if it is inside, so that it follows a copy
    changes: list[Change] = field(default_factory=list)
    error: str = ""  # why it was applied only in part
    offset: int = 0  # of its line in the run's file

    @classmethod
    def parse(cls, line: bytes) -> "Record":
        fields = json.loads(line)
        return cls(**fields | {"changes": [Change.parse(change) for change in fields["changes"]]})

    def line(self) -> bytes:
        """By the standard library, which keeps a file's name that is not UTF-8."""
        return json.dumps(vars(self), separators=(",", ":")).encode() + b"\n"


class Ledger:
    def __init__(self, project: Path | None = None) -> None:
        self.project = (project or project_dir()).resolve()
        self._intent = self.project / STATE / "applying.json"

    def store(self, run: str) -> Store:
        return Store(run, self.project, shelf="undo")

    def folder(self, run: str) -> Path:
        return self.project / STATE / "runs" / run

    def root(self, record: Record) -> Path:
        return self.project / record.root

    def records(self, run: str) -> Iterator[Record]:
        """In the order in which they were applied."""
        with suppress(FileNotFoundError), self._file(run).open("rb") as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    yield Record.parse(line)

    def keep(self, changes: ChangeSet, record: Record) -> None:
        """Fills in a record, and stores the content that it names."""
        changes.keep(self.store(record.run))
        is_inside = changes.root.is_relative_to(self.project)
        record.root = str(changes.root.relative_to(self.project) if is_inside else changes.root)
        record.changes = list(changes)
        state_dir(self.project)
        for folder in (self.folder(record.run).parent, self.folder(record.run)):
            if not folder.is_dir():
                folder.mkdir(0o700, exist_ok=True)
                sync_folder(folder.parent)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Inside, no change set is half applied, and no other process applies one."""
        handle = os.open(state_dir(self.project) / "changes.lock", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            if self._intent.exists():
                self._finish(Record.parse(self._intent.read_bytes()))
            yield
        finally:
            os.close(handle)

    def recover(self) -> None:
        """Finishes the change set that a crash interrupted, if there is one."""
        if self._intent.exists():
            with self.locked():
                pass

    def apply(self, changes: ChangeSet, record: Record) -> None:
        """Inside `locked`: makes all of the changes or none."""
        watch = Watch(changes.root, changes)
        try:
            self._begin(changes, record)
        except OSError as error:
            self._intent.unlink(missing_ok=True)
            raise InputError(
                f"{listed(changes.paths)}: {error.strerror}. Nothing was changed, "
                f"since {STATE}/ must first keep a copy."
            ) from None
        if not record.changes:
            return
        try:
            applying.make(changes.root, record.changes, self.store(record.run), watch)
        except (OSError, MissingContentError, StaleError) as error:
            record.changes = list(filter(watch.has_begun, record.changes))
            why = self._give_up(record, error)
            if isinstance(error, StaleError) and not record.changes:
                raise
            raise InputError(why) from None
        record.changes = [_as_made(changes.root, change) for change in record.changes]
        with suppress(OSError):  # the change is made, and its intent stays until there is room for its record
            self._close(record)

    def _begin(self, changes: ChangeSet, record: Record) -> None:
        self.keep(changes, record)
        if stale := changes.stale():
            raise StaleError(stale)
        own = (each for each in record.changes if not _was_made_by_another(changes.root, each))
        record.changes = [_with_inode(changes.root, each) for each in own]
        if record.changes:
            with suppress(FileNotFoundError):
                record.offset = self._file(record.run).stat().st_size
            write_atomic(self._intent, record.line())
            sync_folder(self._intent.parent)

    def _finish(self, record: Record) -> None:
        if not self.folder(record.run).is_dir() or self._is_closed(record):
            return self._intent.unlink()
        try:
            foreign = applying.finish(self.root(record), record.changes, self.store(record.run))
        except (OSError, MissingContentError) as error:
            self._give_up(record, error)
            return
        if foreign:
            record.error = (
                f"The change was interrupted, and something else changed {listed(foreign)} before it was "
                "finished. That was left as it is, and the rest was applied."
            )
        self._close(record)

    def _give_up(self, record: Record, error: OSError | MissingContentError | StaleError) -> str:
        """Takes back what was made, and says what happened."""
        root, why = self.root(record), str(error)
        if isinstance(error, OSError):
            why = f"{shown(str(error.filename or record.root))}: {error.strerror}."
        elif isinstance(error, StaleError):
            why = f"{listed(error.paths)} changed meanwhile."
        foreign: set[str] = set()
        with suppress(OSError, MissingContentError):  # what remains is named below
            foreign.update(applying.take_back(root, record.changes, self.store(record.run)))
        remains = (_what_remains(root, change, change.path in foreign) for change in record.changes)
        record.changes = [change for change in remains if change]
        if not record.changes:
            self._intent.unlink()
            sync_folder(self._intent.parent)
            return why
        paths = listed([change.path for change in record.changes])
        record.error = f"{why} {paths} could not be put back. `switchboard undo {record.run}` tries again."
        self._close(record)
        return record.error

    def _close(self, record: Record) -> None:
        with open(os.open(self._file(record.run), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.truncate(record.offset)  # a crash may have left half of the line
            file.seek(record.offset)
            file.write(record.line())
            file.flush()
            os.fsync(file.fileno())
        if record.offset == 0:
            sync_folder(self.folder(record.run))
        self._intent.unlink()

    def _is_closed(self, record: Record) -> bool:
        with suppress(FileNotFoundError), self._file(record.run).open("rb") as file:
            file.seek(record.offset)
            return file.readline().endswith(b"\n")
        return False

    def _file(self, run: str) -> Path:
        return self.folder(run) / "changes.jsonl"


def _was_made_by_another(root: Path, change: Change) -> bool:
    return change.before is None and is_real_folder(root, change.path)


def _with_inode(root: Path, change: Change) -> Change:
    if is_file(change.before) and (status := (root / change.path).lstat()).st_nlink > 1:
        return change._replace(inode=status.st_ino)
    return change


def _what_remains(root: Path, change: Change, is_foreign: bool) -> Change | None:
    """What another has written is not recorded as the run's, or an undo would take it away."""
    with suppress(OSError):
        now = found(root, change.path, change.before, change.after)
        if now == change.before:
            return None
        if not change.tail and (not is_foreign or is_folder(now)):
            return change._replace(after=now)
    return change


def _as_made(root: Path, change: Change) -> Change:
    """Not every file system gives the mode that was asked for."""
    if change.after is None or change.after.kind == "link":
        return change
    with suppress(OSError):
        mode = stat.S_IMODE((root / change.path).lstat().st_mode)
        return change._replace(after=change.after._replace(mode=mode))
    return change
