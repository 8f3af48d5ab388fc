"""The journal's tables. A new journal is made as format 1 was, and then upgraded as an old one is."""

import sqlite3

_OF_SPEC = """(SELECT json_extract(row, '$.data.spec.{}') FROM events
    WHERE run = number AND status IN ('accepted', 'reopened') ORDER BY seq DESC LIMIT 1)"""
_TIME = "json_extract(row, '$.time')"
# The columns of `runs` that format 1 lacks, from what it has. It kept no prices, and no models' names.
_FROM_FORMAT_1 = {
    "cost": "CASE tokens WHEN 0 THEN 0.0 END",
    "seconds": f"""CASE WHEN ended IS NOT NULL THEN (SELECT round(total(gap), 3) FROM (
        SELECT status, lead({_TIME}) OVER (ORDER BY seq) - {_TIME} AS gap
        FROM events WHERE run = number AND status NOT IN ('progress', 'log')
    ) WHERE status NOT IN ('paused', 'finished')) END""",
    "file": f"coalesce({_OF_SPEC.format('file')}, '')",
    "preview": f"coalesce({_OF_SPEC.format('plan_only')}, 0)",
    "models": """CASE tokens WHEN 0 THEN '{}'
        ELSE json_object('', json_object('tokens', tokens, 'cost', 0, 'unpriced', 1)) END""",
}
RUNS_IN_FORMAT_1 = (
    f"(SELECT *, {', '.join(f'{sql} AS {name}' for name, sql in _FROM_FORMAT_1.items())} FROM runs)"
)

# `events` is the truth. A row of `runs` is that run's fold, written whenever its status or cost changes.
_FORMAT_1 = """
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, status TEXT NOT NULL, title TEXT NOT NULL,
    mode TEXT NOT NULL, created REAL NOT NULL, ended REAL, error TEXT, step_count INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    followed INTEGER,  -- whether the mode was the advised one
    agents TEXT NOT NULL,  -- JSON: steps, failed, seconds and tokens, by agent
    dataflow TEXT NOT NULL
);
CREATE INDEX open_runs ON runs (status) WHERE ended IS NULL;
CREATE TABLE events (
    offset INTEGER PRIMARY KEY, run INTEGER NOT NULL, seq INTEGER NOT NULL, status TEXT NOT NULL,
    row TEXT NOT NULL,
    output BLOB  -- the hash in `outputs` of a long output, which the row then lacks
);
CREATE UNIQUE INDEX run_events ON events (run, seq);
CREATE TABLE outputs (hash BLOB PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE commands (id TEXT PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE marks (scope TEXT, key TEXT, PRIMARY KEY (scope, key)) WITHOUT ROWID;
CREATE TABLE preferences (id INTEGER PRIMARY KEY, agent TEXT, text TEXT, confidence REAL);
CREATE TABLE workers (node TEXT PRIMARY KEY, descriptor TEXT NOT NULL);
CREATE TABLE pruned (offset INTEGER NOT NULL);  -- the last offset when runs were deleted
"""
_FORMAT_2 = f"""
ALTER TABLE runs ADD COLUMN cost REAL;  -- null if it is unknown
ALTER TABLE runs ADD COLUMN seconds REAL;  -- spent running
ALTER TABLE runs ADD COLUMN file TEXT;
ALTER TABLE runs ADD COLUMN preview INTEGER;
ALTER TABLE runs ADD COLUMN models TEXT;  -- JSON: tokens, cost and unpriced calls, by model
UPDATE runs SET {", ".join(f"{name} = {sql}" for name, sql in _FROM_FORMAT_1.items())};
CREATE TABLE ratings (run TEXT PRIMARY KEY, rating TEXT, changes TEXT) WITHOUT ROWID;  -- JSON, by preference
CREATE TABLE call_parts (name TEXT PRIMARY KEY, part TEXT NOT NULL);  -- the content of `called` events
CREATE TABLE call_part_uses (run TEXT, name TEXT, PRIMARY KEY (run, name)) WITHOUT ROWID;
"""
_FORMAT_3 = """
CREATE TABLE successes (
    slot TEXT PRIMARY KEY, run TEXT NOT NULL, seq INTEGER NOT NULL,  -- the event that has the result
    stamp TEXT NOT NULL
);
CREATE TABLE makers (
    place TEXT PRIMARY KEY, run TEXT NOT NULL,  -- a digest of an output's path, and who last began to make it
    made TEXT NOT NULL  -- a digest of what it holds; empty until that step has succeeded
) WITHOUT ROWID;
"""
_FORMATS = (_FORMAT_1, _FORMAT_2, _FORMAT_3)
VERSION = len(_FORMATS)


def upgrade(db: sqlite3.Connection, version: int) -> None:
    """From any earlier format, or from none, in one transaction."""
    if version == 0:
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
    if version < VERSION:
        with db:
            db.executescript(f"BEGIN; {''.join(_FORMATS[version:])} PRAGMA user_version = {VERSION}; COMMIT")
