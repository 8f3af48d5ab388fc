"""A step's change sets: the one that waits for approval, the one that it applies, and what a crash left."""

import hashlib
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from switchboard.common.files.changes.change_set import ChangeSet
from switchboard.common.files.changes.ledger import Ledger, Record
from switchboard.common.files.saving import sync_folder
from switchboard.common.files.store import sweep
from switchboard.common.paths import write_atomic
from switchboard.common.protocol.messages import Report

_REMOTE = ".changes-of-"  # starts the name under which a run is known on another machine than the router's
_REMOTE_SECONDS = 7 * 86400


class StepChanges:
    """`context.changes`. Its methods block."""

    def __init__(self, run: str, step: str, attempt: int, outcome: Report, is_remote: bool = False) -> None:
        self._run = _REMOTE + run if is_remote else run
        self._step, self._attempt = step, attempt
        self._outcome = outcome
        self._ledger = Ledger()

    def apply(self, changes: ChangeSet, result: Any = None) -> None:
        """Makes all of the changes or none, so that they can be undone. Raises StaleError if they are stale.

        If the agent dies meanwhile, they are finished when it is back, and the step ends with `result`.
        """
        report = self._outcome.model_copy(update={"applied": True})
        note = to_jsonable_python({"result": result, "report": report})
        record = Record(self._run, self._step, self._attempt, note)
        with self._ledger.locked():
            self._ledger.apply(changes, record)
        self._outcome.applied |= bool(record.changes)
        self.drop()

    def hold(self, changes: ChangeSet, note: Any = None) -> None:
        """Keeps changes on disk, with any JSON value, until they are applied or dropped."""
        record = Record(self._run, self._step, self._attempt, to_jsonable_python(note))
        self._ledger.keep(changes, record)
        write_atomic(self._held, record.line())
        sync_folder(self._held.parent)

    def held(self) -> tuple[ChangeSet, Any] | None:
        """What any attempt of this step last gave to `hold`."""
        try:
            record = Record.parse(self._held.read_bytes())
        except FileNotFoundError:
            return None
        changes = ChangeSet(self._ledger.root(record), record.changes, self._ledger.store(self._run))
        return changes, record.note

    def drop(self) -> None:
        self._held.unlink(missing_ok=True)

    def applied_since(self, attempt: int) -> Record | None:
        """What this attempt or a later one began to apply. It is finished by now."""
        self._ledger.recover()
        for record in self._ledger.records(self._run):
            if record.step == self._step and record.attempt >= attempt:
                self.drop()
                return record
        return None

    @property
    def _held(self) -> Path:
        return self._ledger.folder(self._run) / f"held-{hashlib.sha256(self._step.encode()).hexdigest()[:32]}"


def forget_old_remote_runs(ledger: Ledger) -> None:
    """`prune` does not reach another machine, so age bounds what is kept there."""
    for folder in ledger.folder(_REMOTE).parent.glob(f"{_REMOTE}*"):
        with suppress(FileNotFoundError):  # another agent was first
            if folder.stat().st_mtime < time.time() - _REMOTE_SECONDS:
                shutil.rmtree(folder)
                sweep(ledger.project)
