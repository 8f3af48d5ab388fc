"""A step's change sets: the one that waits for approval, and those that it applies."""

import hashlib
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from switchboard.common.files.changes.change_set import ChangeSet
from switchboard.common.files.changes.ledger import Ledger, Record
from switchboard.common.files.saving import sync_folder
from switchboard.common.paths import write_atomic
from switchboard.common.protocol.messages import Report


class StepChanges:
    """`context.changes`. Its methods block."""

    def __init__(self, run: str, step: str, attempt: int, outcome: Report) -> None:
        self._run, self._step, self._attempt = run, step, attempt
        self._outcome = outcome
        self._ledger = Ledger()

    def apply(self, changes: ChangeSet, result: Any = None) -> None:
        """Makes all of the changes or none, so that they can be undone. Raises StaleError if they are stale.

        If the agent dies meanwhile, they are finished when it is back, and the step ends with `result`.
        """
        note = to_jsonable_python({"result": result, "report": self._outcome})
        with self._ledger.locked():
            self._ledger.apply(changes, Record(self._run, self._step, self._attempt, note))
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
        return ChangeSet(
            self._ledger.root(record), record.changes, self._ledger.store(self._run)
        ), record.note

    def drop(self) -> None:
        self._held.unlink(missing_ok=True)

    @property
    def _held(self) -> Path:
        return self._ledger.folder(self._run) / f"held-{hashlib.sha256(self._step.encode()).hexdigest()[:32]}"
