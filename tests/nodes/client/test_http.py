import json

import httpx
import pytest

from switchboard.common import limits
from tests.project import TOY, Project, eventually

ONE = {"pipeline": {"steps": [{"id": "a", "agent": "toy", "input": {"op": "echo", "value": "中\u2028文"}}]}}


@pytest.fixture(scope="module")
def flow(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("http")) as project:
        yield project.up(files=[TOY], observers=False)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Authorization": ""}, 401),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost.example"}, 403),
    ],
)
def test_a_stranger_starts_nothing(flow, headers, status):
    before = flow.http.get("/api/runs").json()
    assert flow.http.post("/api/runs", json=ONE, headers=headers).status_code == status
    assert flow.http.get("/api/runs").json() == before


def test_the_endpoint_file_is_private(flow):
    assert (flow.dir / ".switchboard/endpoint.json").stat().st_mode & 0o777 == 0o600
    assert httpx.get(f"{flow.url}/api/runs", trust_env=False).status_code == 401


@pytest.mark.parametrize(
    ("body", "status", "expected"),
    [
        ("{}", 422, "either `query` or `pipeline`"),
        ("{", 422, "JSON"),
        ('{"query": " "}', 422, "empty"),
        ('{"query": 1}', 422, "query"),
        ('{"query": "\\ud800"}', 422, "valid"),
        ('{"query": "x", "mode": "fast"}', 422, "mode"),
        ('{"query": "x", "alow": []}', 422, "alow"),
        ('{"query": "x", "allow": ["writ"]}', 422, "Did you mean 'write'?"),
        ('{"query": "x", "workspace": "nowhere"}', 422, "not a folder"),
        ('{"query": "x", "continue": "nothing"}', 404, "no run"),
        ('{"pipeline": {"steps": [{"id": "a", "agent": "tox"}]}}', 422, "Did you mean 'toy'?"),
        pytest.param('{"pipeline": {"a": ' + "[" * 100 + "]" * 100 + "}}", 422, "limit of 64", id="deep"),
        pytest.param("[" * 100_000, 422, "", id="very deep"),
        pytest.param(json.dumps({"query": "x" * (limits.QUERY_CHARS + 1)}), 413, "limit", id="long"),
    ],
)
def test_bad_input_is_refused_with_its_cause(flow, body, status, expected):
    response = flow.http.post("/api/runs", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status
    assert expected in response.json()["detail"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_gets_413(flow, chunked):
    body = b" " * (limits.REQUEST_BYTES + 1)
    headers = {"Content-Type": "application/json"}
    assert (
        flow.http.post("/api/runs", content=iter([body]) if chunked else body, headers=headers).status_code
        == 413
    )


def test_a_16_mib_value_travels_whole(flow):
    value = "x" * 16 * limits.MIB
    assert flow.run([{"agent": "toy", "input": {"op": "echo", "value": value}}])["answer"] == value


def test_an_oversized_value_fails_only_its_step(flow):
    steps = [
        {"id": "a", "agent": "toy", "input": {"op": "echo", "value": "x" * limits.MIB}},
        {
            "agent": "toy",
            "input": {"op": "echo", "value": "{{step:a.result}}" * 33},
            "continue_on_failure": True,
        },
    ]
    run = flow.run(steps)
    assert run["status"] == "succeeded"
    assert "the limit is" in run["steps"][1]["error"]


def test_a_repeated_key_starts_one_run(flow):
    first, second = (
        flow.http.post("/api/runs?wait=30", json=ONE, headers={"Idempotency-Key": "k"}) for _ in "12"
    )
    assert first.json() == second.json()


def test_events_carry_on_from_the_last_one_seen(flow):
    run = flow.http.post("/api/runs?wait=30", json=ONE).json()
    events = flow.events(run["id"][:8])
    assert [event["status"] for event in events][-3:] == ["started", "completed", "finished"]
    text = flow.http.get(f"/api/runs/{run['id']}/events", headers={"Last-Event-ID": str(run["seq"] - 1)}).text
    assert [json.loads(line[5:]) for line in text.splitlines() if line.startswith("data:")] == events[-1:]


def test_wait_gives_up_with_the_run_still_running(flow):
    run = flow.run([{"agent": "toy", "input": {"op": "hold", "path": "never"}}], wait=0.05)
    assert run["status"] == "running"
    assert flow.http.post(f"/api/runs/{run['id']}/retry").status_code == 409
    assert flow.http.post(f"/api/runs/{run['id']}/steps/nope/approve").status_code == 404
    assert flow.http.post(f"/api/runs/{run['id']}/cancel?wait=30").json()["status"] == "cancelled"


def test_prune_deletes_only_what_has_ended(flow):
    waiting = flow.run([{"question": "Still there?"}])
    assert flow.http.post("/api/prune?days=0").json()["runs"] > 0
    assert [run["id"] for run in flow.http.get("/api/runs").json()] == [waiting["id"]]
    assert flow.http.post("/api/runs?wait=30", json=ONE).json()["status"] == "succeeded"


def test_runs_past_the_limit_get_429_and_the_others_finish(flow):
    held = {"pipeline": {"steps": [{"agent": "toy", "input": {"op": "hold", "path": str(flow.dir / "go")}}]}}
    statuses = [flow.http.post("/api/runs", json=held).status_code for _ in range(limits.OPEN_RUNS + 1)]
    assert statuses == [200] * limits.OPEN_RUNS + [429]
    flow.write("go", "")
    eventually(lambda: flow.http.get("/api/status").json()["running"] == 0)
    assert len(flow.http.get("/api/runs?status=succeeded&limit=5000").json()) >= limits.OPEN_RUNS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_run_starts_however_its_body_was_saved_and_sent(flow, encoding, chunked):
    body = json.dumps(ONE, ensure_ascii=False).encode(encoding)
    response = flow.http.post("/api/runs?wait=3e1", content=iter([body]) if chunked else body)
    assert response.json()["answer"] == "中\u2028文"


@pytest.mark.parametrize("wait", ["-1", "soon", "nan", "86401"])
def test_a_bad_wait_is_refused_as_on_any_other_route(flow, wait):
    refused = flow.http.post("/api/runs", params={"wait": wait}, json=ONE)
    assert refused.status_code == 422
    assert refused.json() == flow.http.post("/api/runs/any/cancel", params={"wait": wait}).json()


def test_starting_a_run_is_described(flow):
    operation = flow.http.get("/openapi.json").json()["paths"]["/api/runs"]["post"]
    assert [parameter["name"] for parameter in operation["parameters"]] == ["wait", "Idempotency-Key"]
    assert "StartBody" in str(operation["requestBody"]) and "RunView" in str(operation["responses"]["200"])
