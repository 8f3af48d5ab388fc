"""What the released version stored opens whole. `released/make.py` made it with that version."""

import csv
import io
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from switchboard.router.journal.reader import History
from switchboard.router.journal.schema import VERSION, upgrade
from switchboard.router.journal.writer import Journal
from tests.project import TOY, Project, eventually
from tests.website import feed

pytest_plugins = ["tests.website"]

RELEASED = Path(__file__).with_name("released")
IDS = {name: view["id"] for name, view in json.loads((RELEASED / "views.json").read_bytes()).items()}


class Stored(Project):
    """A project as the released version left it."""

    def __init__(self, folder, site_url="http://127.0.0.1"):
        super().__init__(folder)
        self.site_url = site_url
        self.views = json.loads(self.text("views.json"))
        self.replies = json.loads(self.text("replies.json"))
        self.write("config.toml", self.text("config.toml"))
        self.write(".switchboard/webhooks.json", self.text("webhooks.json"))
        with closing(sqlite3.connect(self.dir / ".switchboard" / "journal.db")) as db:
            db.executescript(self.text("journal.sql"))

    def text(self, name):
        text = (RELEASED / name).read_text("utf-8")
        return text.replace("$PROJECT", self.dir.as_posix()).replace("$SITE", self.site_url)

    def resume(self, *agents, model=None):
        return self.up(agents, [TOY, RELEASED / "errand.py"], model=model, observers=False)

    def get(self, path):
        return self.http.get(f"/api/{path}").raise_for_status()

    def tell(self, name, command, **body):
        self.http.post(f"/api/runs/{IDS[name]}/{command}", json=body).raise_for_status()
        return self.settle(IDS[name])


@pytest.fixture
def stored(tmp_path, site):
    site["/hook"] = "ok"
    with Stored(tmp_path / "project", site.url) as project:
        yield project


def as_then(now, then):
    """`now` without the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_then(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [as_then(*pair) for pair in zip(now, then, strict=True)]
    return now


def table(text):
    return list(csv.reader(io.StringIO(text)))


def attempts(run):
    return {step["id"]: step["attempts"] for step in run["steps"]}


@pytest.mark.parametrize("name", IDS)
def test_a_run_shows_what_it_showed(tmp_path, name):
    stored = Stored(tmp_path)
    shown = stored.cli("show", IDS[name], "--json")
    assert shown.stdout, shown.stderr
    assert as_then(json.loads(shown.stdout), stored.views[name]) == stored.views[name]


def test_an_untouched_journal_is_read_as_it_is_and_its_readers_follow_the_upgrade(tmp_path):
    stored = Stored(tmp_path)
    history = History(stored.dir)
    before = history.runs()
    assert {(bool(run["tokens"]), run["cost"]) for run in before} == {(True, None), (False, 0)}
    for name in "cost", "seconds", "file", "preview":
        assert [history.run(run["id"])[name] for run in before] == [run[name] for run in before]
    assert history.calls(IDS["planned"]) == []
    assert list(history.query("PRAGMA user_version")) == [(1,)]
    with closing(Journal(stored.dir)), closing(history):
        assert list(history.query("PRAGMA user_version")) == [(VERSION,)]
        assert history.runs() == before


def test_an_upgrade_that_fails_changes_nothing(tmp_path):
    with closing(sqlite3.connect(Stored(tmp_path).dir / ".switchboard" / "journal.db")) as db:
        db.execute("CREATE TABLE call_part_uses (taken)")
        before = list(db.iterdump())
        with pytest.raises(sqlite3.OperationalError, match="already exists"):
            upgrade(db, 1)
        assert list(db.iterdump()) == before


def test_history_insights_and_exports_are_as_they_were(stored):
    stored.resume()
    for path in "runs", "inbox", "export.json", "preferences":
        assert as_then(stored.get(path).json(), stored.replies[path]) == stored.replies[path]
    then = table(stored.replies["export.csv"])
    assert [row[: len(then[0])] for row in table(stored.get("export.csv").text)] == then
    insights = stored.replies["insights?timezone=UTC"]
    del insights["days"]  # the last seven, counted from today
    # The interrupted run's summary was written before its advice, and is written again as the run goes on.
    eventually(lambda: 2 in attempts(stored.get(f"runs/{IDS['interrupted']}").json()).values())
    insights["advised"] += 1
    insights["followed"] += 1
    del insights["mean_seconds"]  # it held the waits
    for name in "runs", "succeeded", "agent_runs", "advised", "followed":
        insights[name] -= 1  # the preview
    assert as_then(stored.get("insights?timezone=UTC").json(), insights) == insights
    assert stored.get(f"runs/{IDS['everything']}/steps/sql/output").json() == {"text": "choosing\n"}
    for name in "everything", "repaired", "retried":
        assert "steps:" in stored.get(f"runs/{IDS[name]}/pipeline").json()["source"]


def test_every_event_is_replayed_as_it_was_written(stored):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(stored.text("journal.sql"))
        rows = db.execute("SELECT row, value FROM events LEFT JOIN outputs ON hash = output").fetchall()
    written = [json.loads(row) | ({"output": json.loads(long)} if long else {}) for row, long in rows]
    stored.resume()
    for id in IDS.values():
        then = [event for event in written if event["workflow_id"] == id]
        assert as_then(stored.events(id)[: len(then)], then) == then


def test_an_approval_runs_only_the_step_that_waited(stored):
    run = stored.resume("shell").tell("approval", "approve")
    assert run["status"] == "succeeded"
    assert (stored.dir / "trace.txt").read_text() == "ship\n"


def test_questions_take_their_replies_and_a_childs_write_is_not_repeated(stored):
    assert stored.resume().tell("question", "reply", text="main")["answer"] == "On main"
    run = stored.tell("child", "reply", text="red")
    assert [step["wait"]["kind"] for step in run["steps"] if step["wait"]] == ["unknown"]
    assert stored.tell("child", "approve")["answer"] == "red"
    assert not (stored.dir / "child.txt").exists()


def test_an_interrupted_read_goes_on_and_an_unknown_write_waits_for_a_person(stored):
    stored.write("go.txt", "")
    assert stored.resume().settle(IDS["interrupted"])["answer"] == "go.txt"
    assert attempts(stored.settle(IDS["unknown"])) == {"pay": 1}
    run = stored.tell("unknown", "approve")
    assert (run["answer"], attempts(run)) == ("charged", {"pay": 2})


def test_a_models_write_happens_once_it_is_approved(stored, model):
    model.on("answer", "Noted.")
    stored.resume("file_op", model=model)
    assert "+Buy milk" in stored.get(f"runs/{IDS['planned']}/steps/write-2/diff").json()["diff"]
    assert not (stored.dir / "note.txt").exists()
    run = stored.tell("planned", "approve")
    assert (run["status"], attempts(run)) == ("succeeded", {"echo-1": 1, "write-2": 1})
    assert (stored.dir / "note.txt").read_text() == "Buy milk"
    assert not model.calls("plan")


def test_a_retry_keeps_the_steps_and_items_that_succeeded(stored):
    stored.write("ready.txt", "")
    assert stored.resume("shell").tell("failed", "retry")["status"] == "succeeded"
    assert (stored.dir / "trace.txt").read_text() == "ready.txt\nship\n"


def test_a_retry_with_the_same_file_reruns_nothing(stored):
    steps = [
        {"id": "kept", "agent": "toy", "input": {"op": "echo", "value": 1}},
        {"id": "bad", "agent": "toy", "input": {"op": "echo", "value": 2}},
    ]
    pipeline = {"name": "retried", "stages": [{"name": "all", "steps": steps}]}
    run = stored.resume().tell("retried", "retry", pipeline=pipeline)
    assert (run["answer"], attempts(run)) == (2, attempts(stored.views["retried"]))


def test_preferences_and_an_earlier_answer_reach_the_prompts(stored, model):
    model.on("plan", {"answer": "Eight."})
    stored.resume(model=model)
    run = stored.run([{"agent": "errand", "input": {"op": "report", "choice": "any"}}])
    assert run["answer"] == ["Use metric units."]
    assert stored.run("And twice that?", **{"continue": IDS["direct"]})["answer"] == "Eight."
    (request,) = model.calls("plan")
    assert "回答要简短。" in request.text
    assert "Four." in request.text


def test_seen_items_stay_seen(stored, site):
    site["/feed"] = feed(
        {"title": "New", "link": "https://example.com/new"},
        {"title": "Old", "link": "https://example.com/old"},
    )
    news = {"agent": "rss", "input": {"url": f"{site.url}/feed", "new_only": True}}
    run = stored.resume("rss").run({"name": "news", "steps": [news]})
    assert [entry["title"] for entry in run["answer"]] == ["New"]


def test_a_schedule_makes_up_for_a_missed_slot_and_repeats_none(stored):
    stored.write(".switchboard/schedules.json", stored.text("schedules.json"))
    due = {each["name"]: each["next"] for each in stored.replies["status"]["schedules"]}
    for name in due:
        stored.write(f"{name}.yaml", stored.text(f"{name}.yaml"))
    stored.resume()

    def caught_up():
        schedules = stored.get("status").json()["schedules"]
        return len(schedules) == len(due) and all(each["next"] > time.time() for each in schedules)

    eventually(caught_up)
    new = [run["title"] for run in stored.get("runs").json() if run["id"] not in IDS.values()]
    assert sorted(new) == sorted(name for name in due if due[name] < time.time())


def test_a_webhook_gets_the_news_that_it_is_owed_and_no_other(stored, site):
    stored.resume()
    eventually(lambda: any(hit.json["data"]["id"] == IDS["planned"] for hit in site.posts("/hook")))
    names = {id: name for name, id in IDS.items()}
    told = [(names[hit.json["data"]["id"]], hit.json["type"]) for hit in site.posts("/hook")]
    waited = ["approval", "question", "unknown", "unknown refused", "child", "planned"]
    owed = [("failed", "run.failed"), ("unknown refused", "run.failed")]
    assert sorted(told) == sorted(owed + [(name, "run.waiting") for name in waited])
