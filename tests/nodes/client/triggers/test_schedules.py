"""The timetable on a clock that the test sets. examples/daily-digest runs it on a real dataflow."""

import asyncio
import sqlite3
from datetime import datetime

import pytest

from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import digest
from switchboard.nodes.client.triggers.registry import Triggers
from switchboard.router.journal.reader import History

DAILY = "name: daily\nschedule: {cron: 0 8 * * *, timezone: UTC}\nsteps: [{run: date}]\n"


class Service(History):
    """Records what would go to the router."""

    def __init__(self, project):
        self.project, self.history = project, self
        self.db = sqlite3.connect(":memory:")
        self.db.execute("CREATE TABLE runs (id UNIQUE, title, status, created, ended)")
        self.db.execute("CREATE TABLE commands (id)")
        self.refusal, self.keys = None, []

    def query(self, sql, *values):
        return self.db.execute(sql, values)

    async def command(self, _name, **_fields):
        if self.refusal:
            raise InputError(self.refusal)

    async def start(self, _body, id):
        self.keys.append(id)
        self.query("INSERT OR IGNORE INTO runs VALUES (?, 'daily', 'succeeded', 0, 0)", digest(id))


def at(day, hour):
    return datetime.fromisoformat(f"2026-03-{day:02}T{hour:02}:00Z").timestamp()


@pytest.fixture
def service(tmp_path):
    (tmp_path / "daily.yaml").write_text(DAILY)
    return Service(tmp_path)


def tick(service, day, hour):
    """As a node that has just started, so that all it knows comes from disk."""
    asyncio.run(Triggers(service).tick(at(day, hour)))
    return len(service.keys)


def test_a_new_schedule_waits_for_its_first_slot_and_runs_it_once(service):
    assert tick(service, 1, 9) == 0
    assert service.schedules == [{"name": "daily", "file": "daily.yaml", "next": at(2, 8), "error": None}]
    assert [tick(service, 2, hour) for hour in (7, 8, 8, 9)] == [0, 1, 1, 1]


def test_slots_missed_during_downtime_run_once(service):
    assert [tick(service, 1, 7), tick(service, 5, 12), tick(service, 5, 13)] == [0, 1, 1]
    assert service.schedules[0]["next"] == at(6, 8)


def test_a_slot_starts_once_when_the_node_dies_before_saving(service):
    tick(service, 1, 7)
    store = service.project / ".switchboard" / "schedules.json"
    before = store.read_bytes()
    tick(service, 1, 8)
    store.write_bytes(before)
    tick(service, 1, 9)
    assert len(service.keys) == 1


def test_a_slot_waits_for_a_run_of_the_same_pipeline(service):
    tick(service, 1, 7)
    service.query("INSERT INTO runs VALUES ('by-hand', 'daily', 'waiting', 9e99, NULL)")
    assert [tick(service, 1, 8), tick(service, 2, 8)] == [0, 0]
    assert "by-hand" in service.schedules[0]["error"]
    service.query("UPDATE runs SET ended = 0")
    assert [tick(service, 2, 9), tick(service, 2, 10)] == [1, 1]


def test_a_slot_that_cannot_start_is_kept(service):
    tick(service, 1, 7)
    service.refusal = "agent 'shell' is unavailable"
    assert (tick(service, 1, 8), service.schedules[0]["error"]) == (0, service.refusal)
    service.refusal = None
    (service.project / "daily.yaml").write_text(DAILY + "  half saved: [")
    assert tick(service, 1, 9) == 0
    assert service.schedules[0]["error"].startswith("daily.yaml:4:")
    (service.project / "daily.yaml").write_text(DAILY)
    assert tick(service, 1, 10) == 1


def test_a_changed_schedule_owes_nothing_for_the_past(service):
    tick(service, 1, 1)
    (service.project / "daily.yaml").write_text(DAILY.replace("0 8", "0 2"))
    assert (tick(service, 1, 3), service.schedules[0]["next"]) == (0, at(2, 2))


def test_where_files_are_found_and_how_they_may_be_saved(service):
    files = {
        "pipelines/早报/a.YML": DAILY.replace("\n", "\r\n").encode("utf-16"),
        "vendor/other.yaml": DAILY.encode(),
        ".hidden.yaml": DAILY.encode(),
        "renovate.yaml": b"schedule: weekly\n",
        "binary.yaml": b"\xff\0\xfe",
    }
    for name, data in files.items():
        (service.project / name).parent.mkdir(parents=True, exist_ok=True)
        (service.project / name).write_bytes(data)
    tick(service, 1, 7)
    assert [each["file"] for each in service.schedules] == ["daily.yaml", "pipelines/早报/a.YML"]


def test_a_schedule_in_an_unreadable_encoding_is_reported(service):
    (service.project / "daily.yaml").write_bytes(f"{DAILY}description: 早报".encode("gbk"))
    tick(service, 1, 7)
    assert "Save it as UTF-8" in service.schedules[0]["error"]


def test_a_temporary_dataflow_runs_no_schedule(service, monkeypatch):
    monkeypatch.setenv("SWITCHBOARD_TEMPORARY", "1")
    asyncio.run(Triggers(service).serve())
    assert not (service.project / ".switchboard" / "schedules.json").exists()
