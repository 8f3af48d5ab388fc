"""The journal, read-only. It needs no running dataflow."""

import sqlite3
from collections.abc import Generator
from functools import cache
from pathlib import Path
from typing import Any, cast

from pydantic_core import from_json

from switchboard.common.errors import InputError, SwitchboardError
from switchboard.common.paths import STATE
from switchboard.common.protocol import events as e
from switchboard.common.protocol.commands import Rating
from switchboard.common.protocol.messages import WorkflowLog
from switchboard.common.protocol.views import CallView, RunSummary, RunView
from switchboard.router.journal.damage import Seal, diagnosed
from switchboard.router.journal.schema import RUNS_IN_FORMAT_1, VERSION
from switchboard.router.journal.search import Search, has_words
from switchboard.router.journal.vault import Vault
from switchboard.router.journal.views import call_view, run_view
from switchboard.router.run.export import pipeline_source
from switchboard.router.run.state import Run

FILE = "journal.db"
_EVERY_RUN = Search()
_EVENTS = "SELECT row, value FROM events LEFT JOIN outputs ON hash = output"
_REQUESTS = "FROM runs CROSS JOIN events ON run = number AND seq = 1 WHERE json_extract(row, '$.input') != ''"
_PAGE_BYTES = 8 << 20


def connect(path: Path | str, **options: Any) -> sqlite3.Connection:
    db: sqlite3.Connection = sqlite3.connect(path, timeout=30, **options)
    db.create_function("has_words", 3, has_words, deterministic=True)
    return db


def check_version(db: sqlite3.Connection, path: Path) -> int:
    try:
        with diagnosed(path):
            version: int = db.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.OperationalError as error:
        raise SwitchboardError(f"Cannot read the journal {path}: {error}.") from None
    if version > VERSION:
        raise SwitchboardError(
            f"{path} has format {version}, and this release reads {VERSION}. Upgrade Switchboard."
        )
    return version


class History:
    def __init__(self, project: Path) -> None:
        self.path = project / STATE / FILE
        self.vault = Vault(project)
        self._db: sqlite3.Connection | None = None
        self._seals: list[Seal] = []

    def check(self) -> None:
        """Raises if the files that are open are no longer the project's."""
        for seal in self._seals:
            seal.check()

    def close(self) -> None:
        if self._db:
            self._db.close()

    def query(self, sql: str, *parameters: Any) -> Generator[Any, None, None]:
        """Rows; none while the project has no journal."""
        self.check()
        if self._db is None:
            if not self.path.exists():
                return
            db = connect(f"{self.path.absolute().as_uri()}?mode=ro", uri=True)
            if not check_version(db, self.path):
                db.close()
                return
            self._db, self._seals = db, [Seal(self.path, writer=False)]
        with diagnosed(self.path):
            yield from self._db.execute(sql, parameters)

    def runs(self, search: Search = _EVERY_RUN, limit: int = 50) -> list[RunSummary]:
        """Summaries, newest first."""
        names = list(RunSummary.__annotations__)
        rows = self._found(", ".join(names), search, f"ORDER BY number DESC LIMIT {limit:d}")
        summaries = (dict(zip(names, row, strict=True)) for row in rows)
        return [cast(RunSummary, each | {"preview": bool(each["preview"])}) for each in summaries]

    def count(self, search: Search) -> int:
        return sum(count for (count,) in self._found("count(*)", search))

    def _found(self, columns: str, search: Search, order: str = "") -> Generator[Any, None, None]:
        # Asked each time, since a router may upgrade the journal while it is open here.
        runs = RUNS_IN_FORMAT_1 if list(self.query("PRAGMA user_version")) == [(1,)] else "runs"
        condition, values = search.sql()
        return self.query(f"SELECT {columns} FROM {runs} WHERE {condition} {order}", *values)

    def rating(self, name: str) -> Rating | None:
        rows = list(self.query("SELECT rating FROM ratings WHERE run = ?", self.find(name)))
        return cast(Rating, rows[0][0]) if rows else None

    def find(self, name: str) -> str:
        """A run's id, from its start."""
        sql = "SELECT id FROM runs WHERE id >= ? AND id < ? ORDER BY id LIMIT 2"
        ids: list[str] = [id for (id,) in self.query(sql, name, f"{name}\U0010ffff")]
        if not ids or not name:
            raise InputError(f"There is no run '{name}'. `switchboard runs` lists them.", status=404)
        if len(ids) > 1 and ids[0] != name:
            raise InputError(f"Several runs start with '{name}'. Give more of the id.")
        return ids[0]

    def find_or_last(self, name: str) -> str:
        """As `find`, and `last` is the newest run that is no preview."""
        if name != "last":
            return self.find(name)
        for (id,) in list(self._found("id", _EVERY_RUN, "AND NOT preview ORDER BY number DESC LIMIT 1")):
            return str(id)
        raise InputError("Nothing has run in this project yet.", status=404)

    def requests(self, limit: int) -> list[str]:
        """The words of the latest requests, newest first."""
        sql = f"SELECT json_extract(row, '$.input') {_REQUESTS} ORDER BY number DESC LIMIT ?"
        return [request for (request,) in self.query(sql, limit)]

    def last_request(self, workspace: str, author: str) -> str:
        """The newest run that began as this author's request in words, in this stored workspace."""
        here = "json_extract(row, '$.data.spec.workspace') = ?"
        own = "coalesce(json_extract(row, '$.data.spec.author'), 'person') = ?"
        sql = f"SELECT id {_REQUESTS} AND {here} AND {own} ORDER BY number DESC LIMIT 1"
        ids: list[str] = [id for (id,) in self.query(sql, workspace, author)]
        if not ids:
            raise InputError("continue: nothing has been asked in this workspace yet.", status=404)
        return ids[0]

    def status(self, id: str) -> str | None:
        return next(
            (status for (status,) in list(self.query("SELECT status FROM runs WHERE id = ?", id))), None
        )

    def is_preview(self, id: str) -> bool:
        return bool(list(self.query("SELECT 1 FROM runs WHERE id = ? AND preview", id)))

    def open_runs(self, dataflow: str = "", waited: bool = False) -> list[str]:
        """The runs that have not ended, oldest first: all, one dataflow's, or those that asked a person."""
        asked = (
            "AND EXISTS (SELECT 1 FROM events WHERE run = number AND status = 'waiting')" if waited else ""
        )
        rows = self.query(
            f"SELECT number, id, dataflow FROM runs INDEXED BY open_runs WHERE ended IS NULL {asked}"
        )
        return [id for _, id, owner in sorted(rows) if dataflow in ("", owner)]

    def unfinished(self, id: str, title: str) -> tuple[str, str] | None:
        """The id and status of an open run that has this id or this title."""
        sql = "SELECT id, status FROM runs WHERE ended IS NULL AND (id = ? OR title = ?)"
        return next(iter(list(self.query(sql, id, title))), None)

    def has_started(self, id: str) -> bool:
        """Whether there is such a run. One that an event started counts for a week, pruned or not."""
        sql = "SELECT 1 FROM runs WHERE id = ? UNION ALL SELECT 1 FROM commands WHERE id = ?"
        return bool(list(self.query(sql, id, id)))

    def open_between(self, start: float, end: float, title: str = "") -> list[str]:
        sql = "SELECT id FROM runs WHERE created <= ? AND (ended IS NULL OR ended >= ?) AND ? IN ('', title)"
        return [id for (id,) in self.query(sql, end, start, title)]

    def pruned_at(self) -> int:
        """The last offset at the time of the latest prune."""
        return max((offset for (offset,) in self.query("SELECT offset FROM pruned")), default=0)

    def events(self, id: str, after: int = 0, paged: bool = False) -> list[WorkflowLog]:
        sql = f"{_EVENTS} WHERE run = (SELECT number FROM runs WHERE id = ?) AND seq > ? ORDER BY seq"
        return _events(self.query(sql, id, after), paged)

    def exact_events(self, id: str) -> list[WorkflowLog]:
        """With the secrets that `events` hides: for steps and programs, never for display."""
        return self.vault.reveal(id, self.events(id))

    def since(self, offset: int, until: int, statuses: tuple[str, ...] = ()) -> list[WorkflowLog]:
        """The next page of every run's events."""
        chosen = f"AND status IN ({', '.join('?' * len(statuses))})" if statuses else ""
        sql = f"{_EVENTS} WHERE offset > ? AND offset <= ? {chosen} ORDER BY offset"
        return _events(self.query(sql, offset, until, *statuses), paged=True)

    def last_offset(self) -> int:
        sql = "SELECT max(offset) FROM events UNION ALL SELECT max(offset) FROM pruned"
        return max((offset or 0 for (offset,) in self.query(sql)), default=0)

    def fold(self, name: str) -> Run:
        id = self.find(name)
        return Run(id, self.events(id))

    def run(self, name: str) -> RunView:
        return run_view(self.fold(name))

    def exact(self, name: str) -> Run:
        id = self.find(name)
        return Run(id, self.exact_events(id))

    def pipeline(self, name: str) -> str:
        return pipeline_source(self.fold(name))

    def calls(self, name: str) -> list[CallView]:
        """A run's model calls, in the order in which they began."""

        @cache
        def value_of(part: str) -> Any:
            rows = list(self.query("SELECT part FROM call_parts WHERE name = ?", part))
            return from_json(rows[0][0]) if rows else None

        sql = f"{_EVENTS} WHERE run = (SELECT number FROM runs WHERE id = ?) AND status = ? ORDER BY seq"
        events = map(e.event_of, _events(self.query(sql, self.find(name), e.Called.name), paged=False))
        calls = [call_view(event, value_of) for event in events if isinstance(event, e.Called)]
        return sorted(calls, key=lambda call: call["started"])

    def output(self, name: str, step: str) -> str:
        """The live output of a step's last attempt."""
        sql = f"""{_EVENTS} WHERE run = (SELECT number FROM runs WHERE id = ?)
            AND status IN ('started', 'progress') AND json_extract(row, '$.step_id') = ? ORDER BY seq"""
        pieces: list[str] = []
        for event in _events(self.query(sql, self.find(name), step), paged=False):
            if event.status == "started":
                pieces.clear()
            else:
                pieces.append(event.output)
        return "".join(pieces)


def with_output(row: str, output: bytes | None) -> WorkflowLog:
    event = WorkflowLog.model_validate_json(row)
    if output is not None:
        event.output = from_json(output)
    return event


def _events(rows: Generator[Any, None, None], paged: bool) -> list[WorkflowLog]:
    events, size = [], 0
    for row, output in rows:
        events.append(with_output(row, output))
        size += len(row) + len(output or b"") + 4096  # a parsed event's own weight
        if paged and size > _PAGE_BYTES:
            break
    rows.close()  # an unfinished read would pin the reader to this moment
    return events
