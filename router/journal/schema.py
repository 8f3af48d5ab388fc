"""The journal's tables. A new journal is made as format 1 was, and then upgraded as an old one is."""

import sqlite3

# Format 1 kept no prices.
COST_IN_FORMAT_1 = "CASE tokens WHEN 0 THEN 0.0 END"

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
UPDATE runs SET cost = {COST_IN_FORMAT_1};
CREATE TABLE call_parts (name TEXT PRIMARY KEY, part TEXT NOT NULL);  -- the content of `called` events
CREATE TABLE call_part_uses (run TEXT, name TEXT, PRIMARY KEY (run, name)) WITHOUT ROWID;
"""
_FORMATS = (_FORMAT_1, _FORMAT_2)
VERSION = len(_FORMATS)


def upgrade(db: sqlite3.Connection, version: int) -> None:
    """From any earlier format, or from none, in one transaction."""
    if version == 0:
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
    if version < VERSION:
        with db:
            db.executescript(f"BEGIN; {''.join(_FORMATS[version:])} PRAGMA user_version = {VERSION}; COMMIT")
