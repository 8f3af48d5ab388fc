"""Appends events to SQLite. All that one turn of the router wrote is committed together, or not at all."""

import hashlib
import shutil
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from switchboard.common import limits
from switchboard.common.config.triggers import EVENT
from switchboard.common.errors import InputError
from switchboard.common.files.store import sweep
from switchboard.common.paths import state_dir
from switchboard.common.protocol import events as e
from switchboard.common.protocol.calls import name_of
from switchboard.common.protocol.messages import LogFields, WorkflowLog, log_row
from switchboard.common.protocol.views import RunSummary
from switchboard.common.secrets.markers import holds_secret, redact, redact_value
from switchboard.common.values.uploads import forget_uploads
from switchboard.router.journal.damage import Damaged, Seal, diagnosed
from switchboard.router.journal.reader import History, check_version, connect
from switchboard.router.journal.schema import VERSION, upgrade
from switchboard.router.journal.vault import without_secret
from switchboard.router.journal.views import agent_counts, model_counts, summary, title
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

_LONG_ROW = 4096
# Senders repeat a delivery for days. Dated a week ahead, its command outlasts that week's prunes.
_REMEMBER_DELIVERIES = f"""INSERT OR REPLACE INTO commands SELECT id, created + 7 * 86400
    FROM runs CROSS JOIN events ON run = number AND seq = 1
    WHERE ended < ? AND json_type(row, '$.data.spec.params.{EVENT}') IS NOT NULL"""
_COLUMNS = (*RunSummary.__annotations__, "number", "followed", "agents", "models", "dataflow")
_SAVE_RUN = f"""INSERT INTO runs ({", ".join(_COLUMNS)}) VALUES (:{", :".join(_COLUMNS)})
    ON CONFLICT (number) DO UPDATE
    SET {", ".join(f"{name} = excluded.{name}" for name in _COLUMNS if name not in ("number", "id"))}"""


class Journal(History):
    def __init__(self, project: Path, dataflow: str = "") -> None:
        super().__init__(project)
        self._project = project
        self.run_folders = state_dir(project) / "runs"
        self.fault: InputError | None = None  # why the last commit failed
        self._db = self.db = connect(self.path, isolation_level=None)
        upgrade(self.db, check_version(self.db, self.path))
        self.db.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16777216")
        self.db.execute("PRAGMA wal_autocheckpoint = 4000")  # under steady work; otherwise see `tidy`
        self.vault.open()
        self._untidy = False
        self.dataflow = dataflow
        self.offset = self.last_offset()
        self._last_number: int = self.db.execute("SELECT coalesce(max(number), 0) FROM runs").fetchone()[0]
        self._numbers: dict[str, int] = {}
        self._pending: list[tuple[Run, LogFields]] = []
        self._changed: dict[str, Run] = {}
        self._statements: list[tuple[str, tuple[Any, ...]]] = []
        self._durable = False  # the batch holds the intent to change something, and must outlive a power cut
        self._statuses: dict[str, str] = {}  # of the open runs, whose summaries follow them
        self._commands: set[str] = set()  # acted on since the last commit
        self._committed: list[str] = []
        self._seal, self._vault_seal = Seal(self.path, writer=True), Seal(self.vault.path, writer=True)
        self._seals = [self._seal, self._vault_seal]

    @contextmanager
    def _writing(self, to_vault: bool = False) -> Iterator[None]:
        """Any change to the files outside such a block is another program's."""
        self.check()
        try:
            with diagnosed(self.path):
                yield
        finally:
            self._seal.renew()
            if to_vault:
                self._vault_seal.renew()

    @property
    def is_damaged(self) -> bool:
        """Whether waiting will not mend the fault."""
        return isinstance(self.fault, Damaged)

    def append(self, run: Run, event: e.Event, log: LogFields) -> None:
        self._pending.append((run, log))
        if self._statuses.get(run.id) != run.status or isinstance(event, e.Called):
            self._changed[run.id], self._statuses[run.id] = run, run.status
        if isinstance(event, e.Approved) or (isinstance(event, e.Started) and event.risk != "read"):
            self._durable = True
        elif isinstance(event, e.Finished) and event.status == "succeeded":
            self._mark_as_seen(run)

    def keep_parts(self, id: str, parts: list[str]) -> None:
        """The content of a run's model calls. It is only ever shown, so its secrets are hidden for good."""
        for part in parts:
            name = name_of(part)
            hidden = to_json(redact_value(from_json(part))).decode() if holds_secret(part) else part
            self.write("INSERT OR IGNORE INTO call_parts VALUES (?, ?)", name, hidden)
            self.write("INSERT OR IGNORE INTO call_part_uses VALUES (?, ?)", id, name)

    def claim(self, id: str) -> None:
        """The run is this dataflow's from now on."""
        self.write("UPDATE runs SET dataflow = ? WHERE id = ?", self.dataflow, id)

    def has_run(self, id: str) -> bool:
        """The files are not checked here: whatever follows from the answer waits for a commit, which does."""
        with diagnosed(self.path):
            return bool(self.db.execute("SELECT 1 FROM runs WHERE id = ?", (id,)).fetchall())

    def has_command(self, id: str) -> bool:
        return id in self._commands or bool(list(self.query("SELECT 1 FROM commands WHERE id = ?", id)))

    def note_command(self, id: str) -> None:
        self._commands.add(id)
        self.write("INSERT OR REPLACE INTO commands VALUES (?, ?)", id, time.time())

    def forget_command(self, id: str) -> None:
        self._commands.discard(id)
        self.write("DELETE FROM commands WHERE id = ?", id)

    def descriptors(self) -> dict[str, str]:
        return dict(self.query("SELECT node, descriptor FROM workers"))

    def save_descriptor(self, node: str, row: str) -> None:
        self.write("INSERT OR REPLACE INTO workers VALUES (?, ?)", node, row)

    def unseen(self, run: Run, state: StepState, keys: list[Any]) -> list[Any]:
        """The keys that no earlier successful run of this pipeline has marked."""
        stored = {without_secret(str(key)): key for key in keys}
        sql = """SELECT value FROM json_each(?)
            WHERE NOT EXISTS (SELECT 1 FROM marks WHERE scope = ? AND marks.key = value)"""
        rows = self.query(sql, to_json(list(stored)).decode(), _scope_of_marks(run, state))
        return [stored[key] for (key,) in rows]

    def _mark_as_seen(self, run: Run) -> None:
        for state in run.steps.values():
            if state.marks and state.status == "succeeded":
                scope = _scope_of_marks(run, state)
                for key in state.marks:
                    self.write("INSERT OR IGNORE INTO marks VALUES (?, ?)", scope, without_secret(key))

    def write(self, sql: str, *parameters: Any) -> None:
        """A statement for the next commit."""
        self._statements.append((sql, parameters))

    def discard(self, id: str) -> None:
        """Takes back a run that was never committed."""
        self._pending = [(run, event) for run, event in self._pending if run.id != id]
        self.vault.discard(id)
        self._changed.pop(id, None)
        self._numbers.pop(id, None)
        self._statuses.pop(id, None)

    def try_commit(self) -> bool:
        """After a failure, `fault` says why, and the batch is still there to be tried again."""
        try:
            self.commit()
        except sqlite3.Error as error:
            full = f"The journal cannot be written: {error}. Free some space, and the runs go on."
            fault = error if isinstance(error, Damaged) else InputError(full, status=507)
            if str(fault) != str(self.fault):
                print(fault, file=sys.stderr, flush=True)
            self.fault = fault
            return False
        self.fault = None
        return True

    def commit(self) -> None:
        if not self._pending and not self._statements:
            return self.check()
        rows, records, outputs = self._serialized()
        with self._writing(to_vault=self.vault.has_pending):
            self._commit(records, outputs)
        self._committed += rows

    def take_committed(self) -> list[str]:
        """The rows of the events that were committed since the last call."""
        rows, self._committed = self._committed, []
        return rows

    def _commit(self, records: list[tuple[Any, ...]], outputs: dict[bytes, bytes]) -> None:
        self.vault.commit()
        if self._durable:
            self.db.execute("PRAGMA synchronous = FULL")
        try:
            self.db.execute("BEGIN")
            self.db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", records)
            if outputs:
                self.db.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?)", outputs.items())
            if self._changed:
                self.db.executemany(_SAVE_RUN, map(self._summary, self._changed.values()))
            for statement in self._statements:
                self.db.execute(*statement)
            self.db.execute("COMMIT")
        finally:
            self.db.rollback()
            if self._durable:
                self.db.execute("PRAGMA synchronous = NORMAL")
        for run in self._changed.values():
            if run.ended is not None:
                del self._numbers[run.id], self._statuses[run.id]
        self.offset, self._untidy = self.offset + len(records), True
        self._pending, self._changed, self._statements, self._durable = [], {}, [], False
        self._commands.clear()

    def tidy(self) -> None:
        """Flushes the write-ahead log into the file, at a moment when no step waits for that."""
        if self._untidy:
            self._untidy = False
            with suppress(sqlite3.Error), self._writing():  # the next commit reports a full disk
                self.db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                # The next write restarts the log, with a flush that no run should wait for.
                self.db.execute(f"PRAGMA user_version = {VERSION}")

    def _serialized(self) -> tuple[list[str], list[tuple[Any, ...]], dict[bytes, bytes]]:
        rows, records, outputs = [], [], {}
        for offset, (run, log) in enumerate(self._pending, self.offset + 1):
            log["offset"] = offset
            row = log_row(log)
            if holds_secret(row):
                log = dict(self.vault.conceal(WorkflowLog(**log), run.names))
                row = log_row(log)
            rows.append(row)
            digest = None
            if len(row) > _LONG_ROW and log["output"] is not None:
                value = to_json(log["output"], inf_nan_mode="null")
                outputs[digest := hashlib.sha256(value).digest()] = value
                row = log_row(log | {"output": None})
                if len(value) > limits.MESSAGE_BYTES:  # many results together, too large to broadcast
                    note = f"({len(value):,} bytes. `switchboard show {run.id}` has them.)"
                    rows[-1] = log_row(log | {"output": note})
            number = self._numbers.get(run.id) or self._number(run.id, log["status"])
            records.append((offset, number, log["seq"], log["status"], row, digest))
        return rows, records, outputs

    def _number(self, id: str, event: str) -> int:
        if event == e.Accepted.name:
            number = self._last_number = self._last_number + 1
        else:
            [(number,)] = self.query("SELECT number FROM runs WHERE id = ?", id)
        self._numbers[id] = number
        return number

    def _summary(self, run: Run) -> dict[str, Any]:
        shown = summary(run)
        return {
            **shown,
            "title": redact(shown["title"]),
            "error": run.error and redact(run.error),
            "file": redact(shown["file"]),
            "number": self._numbers[run.id],
            "followed": run.advice and run.advice["followed"],
            "agents": to_json(agent_counts(run) if run.ended else {}).decode(),
            "models": to_json(model_counts(run)).decode(),
            "dataflow": self.dataflow,
        }

    def prune_older(self, days: float) -> int:
        try:
            return self.prune(time.time() - days * 86400)
        except sqlite3.Error as error:
            raise InputError(
                f"The runs' files are deleted, but not their events: {error}.", status=507
            ) from None

    def prune(self, before: float) -> int:
        """Deletes the runs that ended before a time. Their files go first, to make room on a full disk."""
        ids = [id for (id,) in self.query("SELECT id FROM runs WHERE ended < ?", before)]
        for id in ids:
            shutil.rmtree(self.run_folders / id, ignore_errors=True)
        forget_uploads(self._project, before)
        sweep(self._project)
        self.commit()
        self.write(_REMEMBER_DELIVERIES, before)
        self.write("DELETE FROM events WHERE run IN (SELECT number FROM runs WHERE ended < ?)", before)
        self.write("DELETE FROM runs WHERE ended < ?", before)
        self.write(
            "DELETE FROM outputs WHERE hash NOT IN (SELECT output FROM events WHERE output IS NOT NULL)"
        )
        self.write("DELETE FROM ratings WHERE run NOT IN (SELECT id FROM runs)")
        self.write("DELETE FROM successes WHERE run NOT IN (SELECT id FROM runs)")
        self.write("DELETE FROM makers WHERE run NOT IN (SELECT id FROM runs)")
        self.write("DELETE FROM call_part_uses WHERE run NOT IN (SELECT id FROM runs)")
        self.write("DELETE FROM call_parts WHERE name NOT IN (SELECT name FROM call_part_uses)")
        self.write("DELETE FROM commands WHERE time < ?", before - 3600)
        self.write("INSERT INTO pruned VALUES (?)", self.offset)
        try:
            self.commit()
        finally:
            self._statements = []
        kept = {id for (id,) in self.query("SELECT id FROM runs")}
        with self._writing(to_vault=True):
            self.vault.keep_only(kept)
            self.db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")
        return len(ids)


def _scope_of_marks(run: Run, state: StepState) -> str:
    return without_secret(f"{run.spec.name or run.spec.file or title(run)}\n{state.step.agent}")
