"""Makes the stored state in this folder. Run it with the Python of a checkout of commit 9114150:

    cd CHECKOUT && PYTHONPATH=. .venv/bin/python PATH/TO/make.py

The project's folder is written as $PROJECT, and the address of its web server as $SITE.
"""

import json
import shutil
import sqlite3
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from tests.project import TOY, Project, eventually
from tests.scripted_model import Reply, ScriptedModel, direct, plan, step
from tests.website import ALLOW_LOOPBACK, Answer, Site, feed

HERE = Path(__file__).parent
KEY = "made-up-key-0123456789"
ids = {}


def toy(id, op, fields=None, **input):
    return {"id": id, "agent": "toy", "input": {"op": op, **input}, **(fields or {})}


def errand(id, op, fields=None, **input):
    return toy(id, op, fields, **input) | {"agent": "errand"}


def start(name, status, work, body=None, **fields):
    work = work if isinstance(work, str) else {"name": name, "steps": work, **fields}
    run = project.run(work, wait=0 if status == "running" else 60, **(body or {}))
    assert run["status"] == status, run
    ids[name] = run["id"]


def tell(name, command, status, **body):
    response = project.http.post(f"/api/runs/{ids[name]}/{command}?wait=60", json=body)
    assert response.json().get("status") == status, response.text


def reach(name, status):
    eventually(lambda: any(event["status"] == status for event in project.events(ids[name])), 20)


def finished_pipelines():
    review = {"id": "review", "run": "test -e fixed && echo good || echo bad"}
    until = {"condition": "{{step:review.output}} contains good", "repeat": ["review"], "max": 3}
    steps = [
        toy("each", "echo", {"for_each": "{{params.colours}}", "max_parallel": 1}, value="{{item}}"),
        toy("never", "echo", {"when": "1 == 2"}),
        toy("flaky", "fail", {"retries": 1, "timeout": 30}, times=1),
        toy("tolerated", "fail", {"continue_on_failure": True}),
        toy("invalid", "echo", {"continue_on_failure": True}, value="{{step:each.result.9}}"),
        review,
        {"id": "fix", "run": "touch fixed", "until": until},
        toy("long", "echo", {"literal": True}, value="长 {{line}}\n" * 400),
        {"id": "key", "run": "cat key.txt"},
        errand("sql", "report", choice="SQL"),
        errand("files", "report", choice="files"),
        errand("say", "stream", {"retries": 1, "after": ["each", "fix"]}),
    ]
    settings = {
        "params": {"colours": ["red", "绿"]},
        "max_tokens": 9000,
        "max_seconds": 600,
        "request": "All",
    }
    start("everything", "succeeded", steps, {"path": "/usr/bin:/bin", "file": "all.yaml"}, **settings)
    start("logged", "waiting", [{"id": "own", "agent": "reporter"}, {"id": "ask", "question": "Seen?"}])
    reach("logged", "checkpoint")
    tell("logged", "reply", "succeeded", text="yes")

    start("edited", "waiting", [toy("say", "echo", {"approve": True}, value="draft")])
    tell("edited", "approve", "succeeded", input={"op": "echo", "value": "final"})
    start(
        "declined",
        "waiting",
        [errand("look", "confirm", {"approve": True}), toy("x", "echo", {"after": "look"})],
    )
    tell("declined", "reject", "failed")
    start("retried", "failed", [toy("kept", "echo", value=1), toy("bad", "fail"), toy("gone", "echo")])
    stages = [{"name": "all", "steps": [toy("kept", "echo", value=1), toy("bad", "echo", value=2)]}]
    source = yaml.safe_dump({"name": "retried", "stages": stages})
    tell("retried", "retry", "succeeded", source=source, file="retried.yaml")
    start("items", "failed", [toy("each", "fail", {"for_each": [0, 1]}, times="{{item}}")])
    tell("items", "retry", "succeeded")
    start("cancelled", "running", [errand("pay", "charge"), {"id": "ask", "question": "More?"}])
    reach("cancelled", "progress")
    tell("cancelled", "cancel", "cancelled")
    start("lost", "running", [toy("wait", "hold", path="lost.txt")])
    reach("lost", "started")
    project.kill("toy")
    reach("lost", "reset")
    project.write("lost.txt", "")
    project.settle(ids["lost"])

    site["/feed"] = feed({"title": "Old", "link": "https://example.com/old"})
    news = {"id": "news", "agent": "rss", "input": {"url": f"{site.url}/feed", "new_only": True}}
    start("news", "succeeded", [news])


def finished_requests():
    model.on("answer", "It is done.")
    model.queue(direct("Four."))
    start("direct", "succeeded", "What is two and two?", {"continue": ids["everything"]})
    model.queue(Reply("No such model.", status=404))
    start("unplanned", "failed", "Plan this")
    model.on("plan", plan(step("toy.echo", value="hi")))
    start("plan only", "succeeded", "Say hi", {"plan_only": True})

    model.on("plan", plan(step("toy.fail"), step("toy.echo", value="$1")))
    model.on("patch", plan(step("toy.echo", value="patch")))
    model.on("replan", plan(step("toy.echo", value="other way", replaces=1)))
    start("repaired", "succeeded", "Try hard")
    model.on("judge", {"reason": "Too short.", "met": False}, {"reason": "Fine.", "met": True})
    model.on("replan", plan(step("toy.echo", value="longer")))
    start("judged", "succeeded", [toy("say", "echo", value="short")], mode="agent", goal="Say enough")

    model.on("plan", plan(step("ask", question="Colour?"), step("toy.echo", compose="its code", after=[1])))
    model.on("compose", {"value": "#f00"})
    start("composed", "waiting", "Pick a colour")
    tell("composed", "reply", "succeeded", text="red")
    model.on("plan", plan(step("toy.append", path="a.txt", line="a")))
    model.on("replan", plan(step("toy.append", path="b.txt", line="b"), step("errand.confirm")))
    start("redirected", "waiting", "Leave a note")
    tell("redirected", "reject", "waiting", reason="Use b.txt.")
    tell("redirected", "steps/append-2/approve", "waiting", allow_agent=True)
    tell("redirected", "approve", "succeeded")


def schedules():
    """Two yearly slots: one runs now, and the other comes after the dataflow has stopped."""
    for name, seconds in ("ran", 4), ("missed", 90):
        slot = datetime.now(UTC) + timedelta(seconds=seconds)
        schedule = {
            "cron": f"{slot.second} {slot.minute} {slot.hour} {slot.day} {slot.month} *",
            "timezone": "UTC",
        }
        pipeline = {"name": name, "schedule": schedule, "steps": [toy("tick", "echo", value=name)]}
        project.write(f"{name}.yaml", yaml.safe_dump(pipeline, sort_keys=False))
    ids["ran"] = eventually(lambda: project.http.get("/api/runs?q=ran&status=succeeded").json())[0]["id"]


def unfinished():
    def trace(id, **fields):
        return {"id": id, "run": f"echo {id} >> trace.txt", **fields}

    eventually(lambda: any(hit.json["data"]["id"] == ids["ran"] for hit in site.posts("/hook")))
    site["/hook"] = Answer(status=503)  # so the news of every run from here on is still owed
    check = {"id": "check", "for_each": ["key.txt", "ready.txt"], "after": "build"}
    check["run"] = "test -e {{item}} && echo {{item}} >> trace.txt"
    start("failed", "failed", [trace("build"), check, trace("ship", after="check")])
    start("approval", "waiting", [trace("build"), trace("ship", after="build", approve=True)])
    ask = {"id": "ask", "question": "Which branch?"}
    start("question", "waiting", [ask, toy("say", "echo", value="On {{step:ask.result}}")])
    start("unknown", "running", [errand("pay", "charge")])
    start("unknown refused", "running", [errand("pay", "charge")])
    reach("unknown", "progress")
    reach("unknown refused", "progress")
    project.kill("errand")
    reach("unknown", "paused")
    reach("unknown refused", "paused")
    tell("unknown refused", "reject", "failed")
    start("child", "waiting", [errand("errand", "delegate")], allow=["toy"])
    write = step("file_op.write", path="note.txt", content="$1")
    model.on("plan", plan(step("toy.echo", value="Buy milk"), write))
    start("planned", "waiting", "Write my note")
    start("interrupted", "running", [toy("wait", "hold", path="go.txt")])
    reach("interrupted", "started")


def preferences():
    for agent, text in ("errand", "Use metric units."), ("router", "回答要简短。"), ("errand", "Shout."):
        project.http.post("/api/preferences", json={"agent": agent, "text": text}).raise_for_status()
    project.http.delete("/api/preferences/3").raise_for_status()
    project.http.post(f"/api/runs/{ids['everything']}/feedback", json={"rating": "good"}).raise_for_status()


def save(name, text):
    text = text.replace(str(project.dir), "$PROJECT").replace(site.url, "$SITE")
    text = text.replace(f"127.0.0.1:{model.server.server_port}", "model.example")
    (HERE / name).write_text(text, "utf-8")


def as_lines(values):
    """JSON, with one line for each key."""
    lines = (f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in values.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, Site() as site:
    with Project(folder) as project:
        site["/hook"] = "ok"
        on = '["succeeded", "failed", "waiting"]'
        project.write("config.toml", f'{ALLOW_LOOPBACK}\n[notify.hook]\nurl = "{site.url}/hook"\non = {on}\n')
        project.write("key.txt", KEY)
        project.write(
            "errand.py", (HERE / "errand.py").read_text().replace("from switchboard", "from common")
        )
        reporter = {
            "id": "reporter",
            "path": "switchboard-node",
            "args": shutil.copy(HERE / "reporter.py", folder),
        }
        reporter["inputs"] = {"init": "router/init", "reporter": "router/reporter"}
        reporter["outputs"] = ["register_reporter", "result_reporter", "log_reporter"]
        agents, env = ["shell", "file_op", "rss"], {"SWITCHBOARD_LLM_KEY": KEY}
        project.wire(agents, [TOY, "errand.py"], model, env, observers=False, nodes=[reporter])
        flow = yaml.safe_load((project.dir / "dataflow.yml").read_text())
        flow["nodes"][0]["inputs"]["log_reporter"] = "reporter/log_reporter"
        project.write("dataflow.yml", yaml.safe_dump(flow, sort_keys=False))
        project.start()
        for part in finished_pipelines, finished_requests, schedules, unfinished, preferences:
            part()
        paths = ["runs", "inbox", "insights?timezone=UTC", "export.json", "preferences", "status"]
        replies = {path: project.http.get(f"/api/{path}").raise_for_status().json() for path in paths}
        replies["export.csv"] = project.http.get("/api/export.csv").text
        save("replies.json", as_lines(replies))

    views = {name: json.loads(project.cli("show", id, "--json").stdout) for name, id in ids.items()}
    save("views.json", as_lines(views))
    db = sqlite3.connect(project.dir / ".switchboard" / "journal.db")
    names = ("auto_vacuum", "journal_mode", "user_version")
    pragmas = [f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
    save("journal.sql", "\n".join([*pragmas, *db.iterdump(), ""]))
    for name in (
        "config.toml",
        "ran.yaml",
        "missed.yaml",
        ".switchboard/schedules.json",
        ".switchboard/webhooks.json",
    ):
        save(Path(name).name, (project.dir / name).read_text("utf-8"))
