from pathlib import Path

import pytest

from tests.project import Project, eventually

DATAFLOW = f"""
nodes:
  - id: router
    path: switchboard-node
    args: router
    restart_policy: on-failure
    inputs:
      query: client/query
      register_plain: plain/register_plain
      result_plain: plain/result_plain
      log_plain: plain/log_plain
    outputs: [init, reply, workflow_status, plain]
  - id: client
    path: switchboard-node
    args: client
    inputs: {{reply: router/reply, workflow_status: router/workflow_status}}
    outputs: [query]
  - id: plain
    path: python
    args: {Path(__file__).with_name("plain_agent.py").name}
    restart_policy: on-failure
    inputs: {{init: router/init, plain: router/plain}}
    outputs: [register_plain, result_plain, log_plain]
"""


@pytest.fixture(scope="module")
def flow(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("plain")) as project:
        project.write("plain_agent.py", Path(__file__).with_name("plain_agent.py").read_text())
        yield project.up(dataflow=DATAFLOW)


def plain(timeout=None, **input):
    return {"agent": "plain", "input": input, "timeout": timeout, "continue_on_failure": True}


def results(run):
    return [step["result"] for step in run["steps"]]


def test_repeated_and_foreign_results_complete_no_other_step(flow):
    run = flow.run([plain(say=1, times=3), plain(say=2, foreign=True), *(plain(say=n) for n in range(3, 16))])
    assert results(run) == list(range(1, 16))


def test_a_late_answer_completes_no_other_step(flow):
    run = flow.run([plain(0.2, say="late", until=str(flow.dir / "go")), plain(say="own")], wait=0)
    eventually(lambda: flow.http.get(f"/api/runs/{run['id']}").json()["steps"][0]["status"] == "failed")
    flow.write("go", "")
    assert results(flow.settle(run["id"])) == [None, "own"]


@pytest.mark.parametrize("raw", ["not json", "[]", '{"result": 1}'])
def test_a_malformed_result_fails_its_step_with_the_cause(flow, raw):
    run = flow.run([plain(raw=raw), plain(say="next")])
    assert "malformed" in run["steps"][0]["error"]
    assert run["answer"] == "next"


def test_an_agents_log_is_passed_on_and_cannot_end_the_run(flow):
    run = flow.run([plain(say=1, log="half way"), plain(say=2)])
    assert results(run) == [1, 2]
    assert [event["status"] for event in flow.events(run["id"]) if event["message"] == "half way"] == ["log"]


@pytest.mark.parametrize("node", ["plain", "router"])
def test_a_step_outlives_the_death_of_either_side(flow, node):
    run = flow.run([plain(say="done", until=str(flow.dir / node))], wait=0)
    eventually(lambda: flow.http.get(f"/api/runs/{run['id']}").json()["steps"][0]["status"] == "running")
    flow.kill(node)
    flow.write(node, "")
    assert flow.settle(run["id"])["answer"] == "done"


def test_a_hung_agent_is_restarted(flow):
    before = flow.pids()["plain"]
    assert "timed out" in flow.run([plain(0.1, until="never")])["steps"][0]["error"]
    eventually(lambda: flow.pids().get("plain", before) != before)
    eventually(lambda: flow.http.get("/api/agents").json()[0]["error"] is None)
    assert flow.run([plain(say="back")])["answer"] == "back"
