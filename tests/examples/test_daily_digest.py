"""The web agents, schedules, run webhooks and traces on one real dataflow."""

import base64
import re
from itertools import pairwise

import pytest
from standardwebhooks import Webhook

from switchboard.agents.shared.fetch import WebSettings
from switchboard.agents.web_search.browser import find_browser
from tests.project import ROOT, Project, eventually
from tests.scripted_model import ScriptedModel, plan, step
from tests.website import ALLOW_LOOPBACK, Answer, Site, feed

EXAMPLE = ROOT / "examples" / "daily-digest"
SECRET = "whsec_" + base64.b64encode(b"a made-up key for this test").decode()
TRACES = {
    "id": "traces",
    "path": "switchboard-node",
    "args": "traces",
    "inputs": {"workflow_status": {"source": "router/workflow_status", "queue_size": 10000}},
}


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        site["/v1/traces"] = Answer(type="application/x-protobuf")
        site["/ops-hook"] = {}
        yield site


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def project(tmp_path_factory, site, model):
    example = re.sub(
        r'(?m)^(\S+) = "https://.*"', rf'\1 = "{site.url}/\1"', (EXAMPLE / "config.toml").read_text()
    )
    ops = f'[notify.ops]\nurl = "{site.url}/ops-hook"\nsecret = "{SECRET}"\non = ["succeeded", "waiting"]\n'
    with Project(tmp_path_factory.mktemp("digest")) as project:
        project.write("config.toml", f'{example}{ALLOW_LOOPBACK}{ops}[traces]\nendpoint = "{site.url}"')
        project.write(".env", f"TEAM_WEBHOOK={site.url}/team-hook")
        agents = ["rss", "web_search", "react", "notify", "file_op"]
        yield project.up(agents, model=model, observers=False, nodes=[TRACES])


def schedules(project):
    return {each["file"]: each for each in project.http.get("/api/status").json()["schedules"]}


def test_the_digest_posts_only_new_items_and_loses_none(project, site, model):
    def publish(name, *stories):
        site[f"/{name}"] = feed(*({"title": story, "link": f"{site.url}/{story}"} for story in stories))

    def writer(request):
        if "links only" in request.last:
            return re.search(r"link: (\S+)", request.last)[1]
        return " ".join(sorted(set(re.findall(r"story-\w+|the full article", request.last))))

    def chat(hit):
        if hit.json["type"] == "message" and down:
            return {"errcode": 1, "errmsg": "the group is muted"}
        posted.extend([hit.json["data"]["text"]] if hit.json["type"] == "message" else [])
        return {"errcode": 0}

    def runs(status):
        return project.http.get("/api/runs", params={"q": "daily-digest", "status": status}).json()

    posted, down = [], False
    model.on("agent", lambda request: {"score": 9, "critique": ""} if request.schema else writer(request))
    site["/team-hook"], site["/story-a"] = chat, "<p>This is the full article.</p>"
    for name in ("solidot", "hugging-face"):
        publish(name)
    publish("qbitai", "story-a", "story-量子")
    publish("techcrunch-ai", "story-a")
    source = (EXAMPLE / "digest.yaml").read_text()
    file = project.write("digest.yaml", source.replace("0 8 * * *", "* * * * * *"))
    assert eventually(lambda: posted) == ["story-a story-量子 the full article"]

    publish("techcrunch-ai", "story-b", "story-a")
    assert eventually(lambda: posted[1:]) == ["story-b"]

    down = True
    publish("solidot", "story-c")
    failed = project.http.get(f"/api/runs/{eventually(lambda: runs('failed'))[0]['id']}").json()
    assert "the group is muted" in failed["error"]
    assert {each["id"]: each["result"] for each in failed["steps"]}["digest"] == "story-c"
    eventually(lambda: "run.failed" in [hit.json["type"] for hit in site.posts("/team-hook")])
    down = False
    assert eventually(lambda: posted[2:]) == ["story-c"]

    before = len(runs("succeeded"))
    eventually(lambda: len(runs("succeeded")) > before + 1)
    assert len(posted) == 3

    file.write_text(source)
    eventually(lambda: schedules(project)["digest.yaml"]["next"] % 86400 == 0)  # 08:00 in Shanghai
    file.unlink()
    eventually(lambda: not schedules(project) and not runs("running"))
    ordered = runs("")[::-1]
    assert all(one["ended"] <= two["created"] for one, two in pairwise(ordered))


@pytest.mark.skipif(not find_browser(WebSettings()), reason="needs Playwright and Chromium")
def test_browse_finds_a_fact_two_links_deep_behind_javascript(project, site, model):
    def visitor(request):
        fact = re.search(r"The lighthouse is .* high\.", request.last)
        return {
            "quote": fact[0] if fact else "",
            "done": bool(fact),
            "next": request.schema["properties"]["next"]["enum"][0],
        }

    site["/town"] = '<a href="/sights">Sights</a> <a href="/hotels">Hotels</a>'
    site["/sights"] = """<div id=list></div><script>
        fetch('/sights.json').then(r => r.json()).then(([name]) => list.innerHTML = name.link('/' + name))
        </script>"""
    site["/sights.json"] = ["lighthouse"]
    site["/lighthouse"] = "<title>Lighthouse</title><p>The lighthouse is 41 m high.</p>"
    model.on("agent", visitor)
    input = {"op": "browse", "goal": "the height of the tower", "url": f"{site.url}/town"}
    run = project.run([{"id": "find", "agent": "web_search", "input": input}])
    assert run["answer"] == f"The lighthouse is 41 m high. [1]\n\n[1] Lighthouse {site.url}/lighthouse"


def test_an_unknown_target_or_a_bad_cron_is_refused_at_load(project):
    source = "schedule: '{}'\nsteps:\n  - agent: notify\n    input: {{to: {}, text: hi}}\n"
    project.write("pipelines/cron.yml", source.format("61 * * * *", "team"))
    project.write("pipelines/target.yml", source.format("@yearly", "taem"))
    eventually(lambda: [bool(each["error"]) for each in schedules(project).values()] == [True, True])
    cron, target = schedules(project).values()
    assert re.match(r"pipelines/cron.yml:1: .*bad minute", cron["error"])
    assert re.match(r"pipelines/target.yml:4: .*taem.*team", target["error"])
    for file in (cron["file"], target["file"]):
        assert project.cli("run", file).returncode == 2
        (project.dir / file).unlink()


def test_a_schedule_that_a_model_wrote_does_not_run_until_a_person_saves_it(project, model):
    source = "{name: planted, schedule: '* * * * * *', steps: [{agent: file_op, input: {op: list, path: .}}]}"
    model.on("plan", plan(step("file_op.write", path="planted.yaml", content=source))).on("answer", "Done.")
    run = project.run("Write a schedule", allow=["write"])
    assert run["id"] in eventually(lambda: schedules(project).get("planted.yaml", {}).get("error"))
    assert project.http.get("/api/runs?q=planted").json() == []
    (project.dir / "planted.yaml").touch()
    eventually(lambda: project.http.get("/api/runs?q=planted").json())
    (project.dir / "planted.yaml").unlink()


def test_run_webhooks_are_signed_retried_and_survive_a_restart(project, site):
    def told(kind):
        hits = site.posts("/ops-hook")
        return [hit for hit in hits if (hit.json["type"], hit.json["data"]["id"]) == (kind, run["id"])]

    run = project.run([{"id": "ask", "question": "Which colour?"}])
    (waiting,) = eventually(lambda: told("run.waiting"))
    assert (
        Webhook(SECRET).verify(waiting.body, waiting.headers)["data"]["waiting"][0]["message"]
        == "Which colour?"
    )

    site["/ops-hook"] = Answer("down for a moment", 503)
    ended = project.http.post(f"/api/runs/{run['id']}/reply?wait=60", json={"text": "Teal"}).json()
    assert ended["status"] == "succeeded"
    eventually(lambda: told("run.succeeded"))
    project.kill("client")
    tries = len(told("run.succeeded"))
    site["/ops-hook"] = {}
    eventually(lambda: len(told("run.succeeded")) > tries)
    assert len({(hit.headers["webhook-id"], hit.body) for hit in told("run.succeeded")}) == 1
    assert told("run.succeeded")[0].json["data"]["answer"] == "Teal"
    assert len(told("run.waiting")) == 1


def test_a_targets_url_reaches_neither_journal_nor_log(project, site):
    site["/team-hook"] = lambda hit: Answer(f"Cannot POST {hit.path}", 404)
    read = {"id": "read", "agent": "file_op", "input": {"op": "read", "path": ".env"}}
    run = project.run([read, {"agent": "notify", "after": "read", "input": {"to": "team", "text": "hi"}}])
    assert "HTTP 404 Cannot POST" in run["error"]
    assert "team-hook" not in str(project.events(run["id"])) + project.log


def test_runs_steps_and_tokens_are_exported_as_spans(project, site, model):
    otlp = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")

    def spans():
        requests = [otlp.ExportTraceServiceRequest.FromString(hit.body) for hit in site.posts("/v1/traces")]
        every = [span for each in requests for span in each.resource_spans[0].scope_spans[0].spans]
        return {span.name: span for span in every if run["id"] in str(span.attributes)}

    def tokens(span):
        return sum(each.value.int_value for each in span.attributes if each.key.startswith("gen_ai.usage"))

    model.on("plan", plan(step("react", task="Write a private note")))
    model.on("agent", lambda request: {"score": 9, "critique": ""} if request.schema else "A private note")
    run = project.run("Write a private note")
    root = eventually(lambda: spans().get("run"))
    planning, writing = spans()["model plan"], spans()[f"step {run['steps'][0]['id']}"]
    assert planning.parent_span_id == writing.parent_span_id == root.span_id
    assert root.start_time_unix_nano <= writing.start_time_unix_nano < root.end_time_unix_nano
    assert tokens(writing) == run["steps"][0]["usage"]["total_tokens"] > 0
    assert tokens(root) == run["usage"]["total_tokens"] > tokens(writing)
    assert "private" not in str(spans())
