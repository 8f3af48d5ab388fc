import csv
import io
from datetime import datetime
from itertools import product
from zoneinfo import ZoneInfo

import httpx
import jsonschema_rs
import pytest

from switchboard.common import limits
from tests.scripted_model import plan, step

SOURCE = "params: {who: null}\nsteps:\n  - id: hi\n    run: echo {{params.who}}\n"


def test_the_page_needs_no_token_and_its_calls_do(project):
    with httpx.Client(base_url=project.url, trust_env=False) as stranger:
        assert "default-src 'none'" in stranger.get("/").headers["content-security-policy"]
        assert stranger.get("/static/%2e%2e/routes.py").status_code == 404
        for path in ("/api/insights", "/api/export.csv", "/api/pipelines/files"):
            assert stranger.get(path).status_code == 401


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "＝1"])
def test_a_csv_cell_never_becomes_a_formula(project, name):
    project.run({"name": name, "steps": [{"id": "a", "run": "true"}]})
    text = project.http.get("/api/export.csv").content.decode("utf-8-sig")
    newest = next(csv.DictReader(io.StringIO(text)))
    assert (newest["title"], newest["status"], newest["step_count"]) == (f"'{name}", "succeeded", "1")


def test_insights_count_outcomes_modes_advice_and_agents(project):
    def figures():
        data = project.http.get("/api/insights", params={"timezone": "Pacific/Kiritimati"}).json()
        shell = next((agent for agent in data["agents"] if agent["id"] == "shell"), {"steps": 0, "failed": 0})
        totals = [data[name] for name in ("runs", "succeeded", "failed", "agent_runs", "advised", "followed")]
        return [*totals, shell["steps"], shell["failed"], sum(day["runs"] for day in data["days"])], data

    before, _ = figures()
    good = project.run([{"id": "a", "run": "true"}, {"id": "b", "run": "true"}], mode="agent")
    bad = project.run([{"id": "a", "run": "false"}])
    after, data = figures()
    followed = good["advice"]["followed"] + bad["advice"]["followed"]
    assert [a - b for a, b in zip(after, before, strict=True)] == [2, 1, 1, 1, 2, followed, 3, 1, 2]
    day = datetime.fromtimestamp(bad["created"], ZoneInfo("Pacific/Kiritimati")).date().isoformat()
    assert next(each for each in data["days"] if each["date"] == day)["failed"] >= 1


def test_a_review_names_the_mistake_and_the_parameters(project):
    review = project.http.post("/api/pipelines/review", json={"source": SOURCE}).json()
    assert (review["checked"], review["params"], review["problem"]["line"]) == (None, {"who": None}, 1)


@pytest.mark.parametrize(
    "last", ["allow: [wrte]", "  - run: echo {{param.who}}", "  - run: echo {{steps.a.output}}"]
)
def test_a_near_miss_is_not_called_valid(project, last):
    source = f"params: {{who: Ada}}\nsteps:\n  - {{id: a, run: echo}}\n{last}\n"
    assert project.http.post("/api/pipelines/review", json={"source": source}).json()["problem"]["line"] == 4


@pytest.mark.parametrize(
    ("method", "path", "body", "cause"),
    [
        ("GET", "/api/insights?timezone=Mars", None, "unknown zone"),
        ("GET", "/api/insights?timezone=../x", None, "unknown zone"),
        ("GET", "/api/pipelines/file?path=missing.yaml", None, "no file missing.yaml"),
        ("PUT", "/api/pipelines/file", {"path": "a", "source": "name: x"}, "needs `steps`"),
        ("POST", "/api/markdown", {"text": "a" * (limits.QUERY_CHARS + 1)}, "at most"),
    ],
    ids=["zone", "zone-path", "missing", "no-steps", "long"],
)
def test_bad_input_gets_its_cause(project, method, path, body, cause):
    response = project.http.request(method, path, json=body)
    assert response.is_client_error and cause in response.json()["detail"]


@pytest.mark.parametrize("call", ["POST markdown", "POST pipelines/review", "PUT pipelines/file"])
def test_half_a_character_is_refused_with_a_cause(project, call):
    method, path = call.split()
    fields = {
        "markdown": '"text"',
        "pipelines/review": '"source"',
        "pipelines/file": '"path": "half", "source"',
    }
    body = f'{{{fields[path]}: "steps: \\ud83d"}}'
    headers = {"Content-Type": "application/json"}
    reply = project.http.request(method, f"/api/{path}", content=body, headers=headers).json()
    assert "valid" in reply.get("problem", reply)["detail"]


def test_the_openapi_description_matches_every_call(project, model):
    spec, called = project.http.get("/openapi.json").json(), set()

    def check(schema, value):
        jsonschema_rs.validate({**schema, "components": closed(spec["components"])}, value)

    def call(method, template, body=None, *, ok=True, query=None, headers=None, **names):
        operation = spec["paths"][template][method]
        response = project.http.request(
            method, template.format(**names), json=body, params=query, headers=headers
        )
        assert response.is_success == ok, response.text
        described = operation["responses"].get(str(response.status_code)) or operation["responses"]["4XX"]
        kind = response.headers["content-type"].partition(";")[0]
        value = response.json() if kind == "application/json" else response.text
        check(described["content"][kind]["schema"], value)
        called.add((method, template))
        return value

    wait = {"wait": 120}
    model.on("plan", plan(step("file_op.write", path="spec.txt", content="x"))).on("answer", "Done.")
    run = call("post", "/api/runs", {"query": "Write it"}, query=wait)
    call("get", "/api/runs/{run}/calls", run=run["id"])
    call("get", "/api/runs/{run}/steps/{step}/diff", run=run["id"], step=run["steps"][0]["id"])
    call("post", "/api/runs/{run}/steps/{step}/diff", {}, run=run["id"], step=run["steps"][0]["id"])
    call("get", "/api/inbox")
    file = call("post", "/api/files", "any bytes", query={"name": "a.txt"})
    holder = project.run([{"run": "true"}], attachments=[file])["id"]
    call("get", "/api/runs/{run}/files/{sha256}", run=holder, sha256=file["$file"])
    call("post", "/api/runs/{run}/approve", run=run["id"], query=wait)
    call("post", "/api/runs/{run}/feedback", {"text": "Be exact"}, run=run["id"])
    call("get", "/api/runs/{run}/changes", run=run["id"])
    call("post", "/api/runs/{run}/undo", run=run["id"])

    gates = [{"id": name, "run": "echo hi", "approve": True} for name in "abc"]
    id = project.run([*gates, {"id": "d", "question": "?"}, {"id": "e", "question": "?"}])["id"]
    call("post", "/api/runs/{run}/steps/{step}/approve", run=id, step="a", query=wait)
    call("post", "/api/runs/{run}/steps/{step}/reject", run=id, step="b")
    call("post", "/api/runs/{run}/steps/{step}/reply", {"text": "x"}, run=id, step="d")
    call("post", "/api/runs/{run}/reply", {"text": "x"}, run=id)
    call("post", "/api/runs/{run}/reject", run=id, query=wait)
    call("post", "/api/runs/{run}/retry", run=id, query=wait)
    call("post", "/api/runs/{run}/cancel", run=id, query=wait)
    for tail in ("", "/answer", "/results", "/pipeline", "/timeline", "/feedback", "/steps/{step}/output"):
        call("get", "/api/runs/{run}" + tail, run=id, step="a")
    streams = {("get", "/api/events"), ("get", "/api/runs/{run}/events")}
    for event, (method, path) in product(project.events(id), streams):
        check(
            spec["paths"][path][method]["responses"]["200"]["content"]["text/event-stream"]["schema"], event
        )

    call("put", "/api/pipelines/file", {"path": "spec.yaml", "source": SOURCE})
    call("get", "/api/pipelines/file", query={"path": "spec.yaml"})
    for name in ("check", "dry-run"):
        call("post", f"/api/pipelines/{name}", {"source": SOURCE, "params": {"who": "x"}})
    for params in ({}, {"who": "x"}):
        call("post", "/api/pipelines/review", {"source": SOURCE, "params": params})
    project.write("hook.yaml", "on: {webhook: {secret: made-up-9f3k2}}\nsteps: [{run: date}]")
    secret = {"Authorization": "Bearer made-up-9f3k2"}
    version = call("get", "/api/pipelines/file", query={"path": "hook.yaml"})["version"]
    call("post", "/api/triggers/release", {"file": "hook.yaml", "version": version})
    call("post", "/hooks/{name}", {}, name="hook", headers=secret)
    call("get", "/api/triggers")
    call("post", "/api/markdown", {"text": "*hi*"})
    stated = call("post", "/api/preferences", {"agent": "router", "text": "Be kind"})
    call("delete", "/api/preferences/{preference}", preference=stated[0]["id"])
    for name in ("pause", "resume", "prune"):
        call("post", f"/api/{name}", query={"days": 1000} if name == "prune" else None)
    for name in (
        "runs",
        "history",
        "agents",
        "status",
        "preferences",
        "insights",
        "export.json",
        "export.csv",
    ):
        call("get", f"/api/{name}")
    for name in ("schema", "files"):
        call("get", f"/api/pipelines/{name}")
    call("get", "/api/runs/{run}", run="none", ok=False)
    call("post", "/api/runs", {"quer": 1}, ok=False)

    assert spec["components"]["securitySchemes"][next(iter(spec["security"][0]))]["scheme"] == "bearer"
    assert {
        (method, path) for path, methods in spec["paths"].items() for method in methods
    } == called | streams


def closed(components):
    """So that a field which is sent but not described also fails."""
    schemas = components["schemas"].items()
    return {"schemas": {name: {"additionalProperties": False, **schema} for name, schema in schemas}}
