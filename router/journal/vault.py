"""The private store beside the journal: what its markers stand for, and each caller's environment.

A key that the configuration holds is not copied here. Its hash is, by which it is found there again.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from switchboard.common.config.settings import load_config
from switchboard.common.errors import InputError
from switchboard.common.paths import STATE
from switchboard.common.protocol.messages import WorkflowLog
from switchboard.common.secrets.known import configured_texts, hide, hide_variables
from switchboard.common.secrets.markers import MARKER, map_texts, marker, redact, redact_value
from switchboard.router.journal.damage import diagnosed

FILE = "private.db"
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS hidden (
    run TEXT NOT NULL,
    seq INTEGER NOT NULL,  -- of the event; 0 for the caller's environment
    texts TEXT NOT NULL,  -- JSON, by marker or by variable
    hashes TEXT NOT NULL,  -- the same for the configuration's keys
    PRIMARY KEY (run, seq)
);
CREATE TABLE IF NOT EXISTS salt AS SELECT hex(randomblob(16)) AS value;
"""
_ENVIRONMENT = 0
_CONTENT = ("input", "output", "message", "data")  # the fields of an event that hold users' text


class Vault:
    def __init__(self, project: Path) -> None:
        self.project = project
        self.path = project / STATE / FILE
        self._db: sqlite3.Connection | None = None
        self._pending: dict[tuple[str, int], dict[str, str]] = {}

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def conceal(self, event: WorkflowLog, names: Container[str] = ()) -> WorkflowLog:
        """The event with markers in place of secrets. What only looks like a marker is never filled in."""
        row = event.row(brief=True)
        taken = set(MARKER.findall(row))
        markers: dict[str, str] = {}

        def mark(label: str, text: str) -> str:
            if text not in markers:
                while marker(label) in taken:
                    label = f"{label.partition('#')[0]}#{os.urandom(2).hex()}"
                markers[text] = marker(label)
                taken.add(markers[text])
            return markers[text]

        fields = from_json(row)
        content = {name: redact_value(fields[name], names, mark) for name in _CONTENT if name in fields}
        if event.seq and markers:
            self._pending[event.workflow_id, event.seq] = {each: text for text, each in markers.items()}
            content["data"] = content.get("data", {}) | {"redacted": True}
        return event.model_copy(update=content)

    def reveal(self, run: str, events: list[WorkflowLog]) -> list[WorkflowLog]:
        """A run's events as they happened. This process hides their secrets from then on."""
        hidden = self._read(run, "seq > 0")
        return [
            _filled(event, hidden.get(event.seq)) if "redacted" in event.data else event for event in events
        ]

    def keep_environment(self, run: str, environment: dict[str, str]) -> None:
        self._pending[run, _ENVIRONMENT] = environment

    def environment(self, run: str) -> dict[str, str] | None:
        stored = self._read(run, f"seq = {_ENVIRONMENT}").get(_ENVIRONMENT)
        if stored is None:
            return None
        environment = {name: value for name, value in stored.items() if value is not None}
        hide_variables(environment)
        return environment

    def salt(self) -> str:
        """For the journal's digests of what may hold a secret."""
        with self._transaction() as db:
            return str(db.execute("SELECT value FROM salt").fetchall()[0][0])

    def discard(self, run: str) -> None:
        self._pending = {key: texts for key, texts in self._pending.items() if key[0] != run}

    def commit(self) -> None:
        """Comes before the journal's own commit, so that no marker is ever without its value."""
        if not self._pending:
            return
        configured, rows = configured_texts(), []
        for (run, seq), texts in self._pending.items():
            stored = {name: text for name, text in texts.items() if text not in configured}
            hashes = {name: _hash(text) for name, text in texts.items() if text in configured}
            rows.append((run, seq, json.dumps(stored), json.dumps(hashes)))
        with self._transaction() as db:
            db.executemany("INSERT OR REPLACE INTO hidden VALUES (?, ?, ?, ?)", rows)
        self._pending = {}

    def keep_only(self, runs: Container[str]) -> None:
        if self.path.exists():
            with self._transaction() as db:
                stored = db.execute("SELECT DISTINCT run FROM hidden").fetchall()
                db.executemany(
                    "DELETE FROM hidden WHERE run = ?", (row for row in stored if row[0] not in runs)
                )
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _read(self, run: str, which: str) -> dict[int, dict[str, str | None]]:
        """By seq. A key that has left the configuration is None."""
        if not self.path.exists():
            return {}
        sql = f"SELECT seq, texts, hashes FROM hidden WHERE run = ? AND {which}"
        with self._transaction() as db:
            rows: Iterable[Any] = db.execute(sql, (run,)).fetchall()
        with suppress(InputError):  # its keys then count as changed
            load_config(self.project)
        configured = {_hash(text): text for text in configured_texts()}
        return {
            seq: json.loads(texts) | {name: configured.get(each) for name, each in json.loads(hashes).items()}
            for seq, texts, hashes in rows
        }

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with diagnosed(self.path), self.open() as db:
            yield db

    def open(self) -> sqlite3.Connection:
        if self._db is None:
            with suppress(OSError):  # it exists, or else SQLite reports the cause
                self.path.touch(0o600, exist_ok=False)
            db = sqlite3.connect(self.path, timeout=30)
            with diagnosed(self.path):
                db.executescript(_SCHEMA)
            self._db = db
        return self._db


def without_secret(key: str) -> str:
    """A key to store and compare, but never to read back."""
    return key if redact(key) == key else _hash(key)


def _filled(event: WorkflowLog, texts: dict[str, str | None] | None) -> WorkflowLog:
    if texts is None:  # the vault was deleted
        texts = dict.fromkeys(MARKER.findall(event.row()))
    fills = {each: f"{each[:-1]}:changed]" if text is None else text for each, text in texts.items()}
    for each, text in texts.items():
        if text is not None:
            hide(text, each[1:-1].partition(":")[2])

    def fill(text: str) -> str:
        return MARKER.sub(lambda match: fills.get(match[0], match[0]), text)

    return event.model_copy(update={name: map_texts(getattr(event, name), fill) for name in _CONTENT})


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
