"""Appends events to SQLite. All that one turn of the router wrote is committed together, or not at all."""

import hashlib
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from switchboard.common import limits
from switchboard.common.paths import state_dir
from switchboard.common.protocol.messages import WorkflowLog
from switchboard.common.secrets.markers import holds_secret, redact
from switchboard.router.journal.damage import Seal, diagnosed
from switchboard.router.journal.reader import SCHEMA, VERSION, History, check_version
from switchboard.router.journal.views import agent_counts, summary, title
from switchboard.router.run.state import Run

_LONG_ROW = 4096
_LISTED = frozenset(
    {"accepted", "paused", "finished", "reopened", "approved", "rejected", "replied", "stopping"}
)
_SAVE_RUN = """INSERT INTO runs VALUES (:number, :id, :status, :title, :mode, :created, :ended,
    :error, :step_count, :tokens, :followed, :agents, :dataflow)
    ON CONFLICT (number) DO UPDATE
    SET (status, title, mode, ended, error, step_count, tokens, followed, agents, dataflow)
    = (:status, :title, :mode, :ended, :error, :step_count, :tokens, :followed, :agents, :dataflow)"""


class Journal(History):
    def __init__(self, project: Path, dataflow: str = "") -> None:
        super().__init__(project)
        state_dir(project)
        self._db = self.db = sqlite3.connect(self.path, isolation_level=None, timeout=30)
        if not check_version(self.db, self.path):
            self.db.executescript(f"PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; {SCHEMA}")
        self.db.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16777216")
        self.db.execute("PRAGMA wal_autocheckpoint = 4000")  # under steady work; otherwise see `tidy`
        self.vault.open()
        self.untidy = False
        self.dataflow = dataflow
        self.offset = self.last_offset()
        self.last_number: int = self.db.execute("SELECT coalesce(max(number), 0) FROM runs").fetchone()[0]
        self.numbers: dict[str, int] = {}
        self.pending: list[tuple[Run, WorkflowLog]] = []
        self.changed: dict[str, Run] = {}
        self.statements: list[tuple[str, tuple[Any, ...]]] = []
        self.durable = False  # the batch holds the intent to change something, and must outlive a power cut
        self._seals = [Seal(path, writer=True) for path in (self.path, self.vault.path)]

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Any change to the files outside such a block is another program's."""
        self.check()
        try:
            with diagnosed(self.path):
                yield
        finally:
            for seal in self._seals:
                seal.renew()

    def append(self, run: Run, event: WorkflowLog) -> None:
        self.pending.append((run, event))
        if event.status in _LISTED:
            self.changed[run.id] = run
        if event.status == "approved" or (event.status == "started" and event.data["risk"] != "read"):
            self.durable = True

    def write(self, sql: str, *parameters: Any) -> None:
        """A statement for the next commit."""
        self.statements.append((sql, parameters))

    def discard(self, id: str) -> None:
        """Takes back a run that was never committed."""
        self.pending = [(run, event) for run, event in self.pending if run.id != id]
        self.vault.discard(id)
        self.changed.pop(id, None)
        self.numbers.pop(id, None)

    def commit(self) -> list[str]:
        """Returns the events' rows. After sqlite3.Error, the batch is still there to be tried again."""
        if not self.pending and not self.statements:
            self.check()
            return []
        with self._writing():
            return self._commit()

    def _commit(self) -> list[str]:
        rows, records, outputs = self._serialized()
        self.vault.commit()
        if self.durable:
            self.db.execute("PRAGMA synchronous = FULL")
        try:
            self.db.execute("BEGIN")
            self.db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", records)
            if outputs:
                self.db.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?)", outputs.items())
            if self.changed:
                self.db.executemany(_SAVE_RUN, map(self._summary, self.changed.values()))
            for statement in self.statements:
                self.db.execute(*statement)
            self.db.execute("COMMIT")
        finally:
            self.db.rollback()
            if self.durable:
                self.db.execute("PRAGMA synchronous = NORMAL")
        for run in (run for run in self.changed.values() if run.ended is not None):
            del self.numbers[run.id]
        self.offset, self.untidy = self.offset + len(rows), True
        self.pending, self.changed, self.statements, self.durable = [], {}, [], False
        return rows

    def tidy(self) -> None:
        """Flushes the write-ahead log into the file, at a moment when no step waits for that."""
        if self.untidy:
            self.untidy = False
            with suppress(sqlite3.Error), self._writing():  # the next commit reports a full disk
                self.db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                # The next write restarts the log, with a flush that no run should wait for.
                self.db.execute(f"PRAGMA user_version = {VERSION}")

    def _serialized(self) -> tuple[list[str], list[tuple[Any, ...]], dict[bytes, bytes]]:
        rows, records, outputs = [], [], {}
        for offset, (run, event) in enumerate(self.pending, self.offset + 1):
            event.offset = offset
            row = event.row(brief=True)
            if holds_secret(row):
                event = self.vault.conceal(event, run.names)
                row = event.row(brief=True)
            rows.append(row)
            digest = None
            if len(row) > _LONG_ROW and event.output is not None:
                value = to_json(event.output, inf_nan_mode="null")
                outputs[digest := hashlib.sha256(value).digest()] = value
                row = event.model_copy(update={"output": None}).row(brief=True)
                if len(value) > limits.MESSAGE_BYTES:  # many results together, too large to broadcast
                    note = f"({len(value):,} bytes. `switchboard show {event.workflow_id}` has them.)"
                    rows[-1] = event.model_copy(update={"output": note}).row(brief=True)
            number = self.numbers.get(event.workflow_id) or self._number(event)
            records.append((offset, number, event.seq, event.status, row, digest))
        return rows, records, outputs

    def _number(self, event: WorkflowLog) -> int:
        if event.status == "accepted":
            number = self.last_number = self.last_number + 1
        else:
            (number,) = self.db.execute(
                "SELECT number FROM runs WHERE id = ?", (event.workflow_id,)
            ).fetchone()
        self.numbers[event.workflow_id] = number
        return number

    def _summary(self, run: Run) -> dict[str, Any]:
        return {
            **summary(run),
            "title": redact(title(run)),
            "error": run.error and redact(run.error),
            "number": self.numbers[run.id],
            "followed": run.advice and run.advice["followed"],
            "agents": to_json(agent_counts(run) if run.ended else {}).decode(),
            "dataflow": self.dataflow,
        }

    def prune(self, before: float, folder: Path) -> int:
        """Deletes the runs that ended before a time. Their files go first, to make room on a full disk."""
        ids = [id for (id,) in self.query("SELECT id FROM runs WHERE ended < ?", before)]
        for id in ids:
            shutil.rmtree(folder / id, ignore_errors=True)
        self.commit()
        self.write("DELETE FROM events WHERE run IN (SELECT number FROM runs WHERE ended < ?)", before)
        self.write("DELETE FROM runs WHERE ended < ?", before)
        self.write(
            "DELETE FROM outputs WHERE hash NOT IN (SELECT output FROM events WHERE output IS NOT NULL)"
        )
        self.write("DELETE FROM commands WHERE time < ?", before - 3600)
        self.write("INSERT INTO pruned VALUES (?)", self.offset)
        try:
            self.commit()
        finally:
            self.statements = []
        kept = {id for (id,) in self.query("SELECT id FROM runs")}
        with self._writing():
            self.vault.keep_only(kept)
            self.db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")
        return len(ids)
