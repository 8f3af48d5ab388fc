"""Forks and edited retries on a real dataflow."""

import json

import pytest

from tests.scripted_model import plan, step

SECRET = "tok-Zq81nXw02LmPa7Rt55"


def retry(flow, run, status=200, headers=None, **body):
    response = flow.http.post(f"/api/runs/{run['id']}/retry?wait=120", json=body, headers=headers)
    assert response.status_code == status, response.text
    return response.json()


def view(flow, run):
    return flow.http.get(f"/api/runs/{run['id']}").json()


def approve(flow, run, **body):
    return flow.http.post(f"/api/runs/{run['id']}/approve?wait=120", json=body).raise_for_status().json()


def echo(id, value, **fields):
    return {"id": id, "agent": "toy", "input": {"op": "echo", "value": value}, **fields}


def edit(value):
    return {"op": "echo", "value": value}


def test_a_fork_goes_on_from_an_edited_step_and_leaves_the_first_run_as_it_was(flow):
    steps = [echo("a", "one"), echo("b", "{{step:a.result}} two"), echo("c", "{{step:b.result}} {{run.id}}")]
    first = flow.run(steps)
    key = {"Idempotency-Key": f"fork of {first['id']}"}
    fork = retry(flow, first, headers=key, fork=True, step="b", input=edit("{{x}}"))
    assert (fork["answer"], fork["forked_from"]) == (f"{{{{x}}}} {fork['id']}", first["id"])
    assert [(each["inherited"], each["edited"]) for each in fork["steps"]] == [
        (True, False),
        (False, True),
        (False, False),
    ]
    assert view(flow, fork) == fork == retry(flow, first, headers=key, fork=True, step="b")
    assert view(flow, first) == first
    again = retry(flow, fork, fork=True, step="c")
    assert again["answer"] == f"{{{{x}}}} {again['id']}"


def test_an_item_or_a_step_of_a_sub_pipeline_can_be_edited(flow):
    flow.write("forked/sub.yaml", json.dumps({"steps": [echo("each", "{{item}}", for_each=["p", "q"])]}))
    first = flow.run([{"id": "s", "pipeline": "forked/sub.yaml"}])
    assert retry(flow, first, fork=True, step="s.each.2", input=edit("r"))["answer"] == ["p", "r"]
    assert "such as s.each.1" in retry(flow, first, 409, fork=True, step="s.each", input={})["detail"]


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (404, {"step": "nothing"}),
        (409, {}),
        (422, {"input": {}}),
        (422, {"step": "a", "input": {"op": "nothing"}}),
    ],
)
def test_a_refused_fork_leaves_no_run_behind(flow, status, body):
    first = flow.run([echo("a", 1)])
    retry(flow, first, status, fork=True, **body)
    assert flow.http.get("/api/runs").json()[0]["id"] == first["id"]


def test_a_fork_is_whole_once_the_first_run_is_pruned(flow):
    steps = [
        {"id": "key", "run": "printf %s $MY_TOKEN"},
        {"id": "raw", "run": r"printf '\377\376'"},
        {"id": "gate", "question": "Go on?", "after": ["key", "raw"]},
        {"id": "use", "run": "test {{step:key.output}} = $MY_TOKEN", "after": ["gate"]},
    ]
    first = flow.run({"steps": steps, "answer": "raw"}, environment={"MY_TOKEN": SECRET})
    flow.http.post(f"/api/runs/{first['id']}/reply?wait=120", json={"text": "yes"})
    fork = retry(flow, first, fork=True, step="gate")
    assert SECRET not in json.dumps([fork, flow.events(fork["id"])])
    flow.http.post("/api/prune?days=0").raise_for_status()
    assert flow.http.get(f"/api/runs/{first['id']}").status_code == 404
    flow.http.post(f"/api/runs/{fork['id']}/reply?wait=120", json={"text": "yes"})
    assert retry(flow, fork, step="use")["status"] == "succeeded"  # which reads it from the journal
    assert flow.http.get(f"/api/runs/{fork['id']}/answer").content == b"\xff\xfe"


def test_a_fork_of_a_request_drops_the_later_turns_and_asks_again(flow):
    write = step("file_op.write", path="forked.txt", content="first")
    look = step("toy.echo", value="old")
    flow.model.queue(plan(look), plan(write), "Wrote it.")
    first = approve(flow, flow.run("Look, then write"), allow_agent=True)
    assert (first["answer"], first["allow"]) == ("Wrote it.", ["file_op"])

    flow.model.queue(plan(write | {"content": "second"}), "Wrote it again.")
    fork = retry(flow, first, fork=True, step=first["steps"][0]["id"], input=edit("new"))
    told = json.dumps(flow.model.requests[-1].messages[-3:])
    assert "new" in told and "forked.txt" not in told
    assert (fork["status"], fork["allow"], len(fork["steps"]), fork["usage"]["calls"]) == (
        "waiting",
        [],
        2,
        1,
    )
    assert approve(flow, fork)["answer"] == "Wrote it again."
    assert view(flow, first) == first


def test_a_retry_keeps_the_answer_of_a_run_that_had_succeeded(flow):
    run = flow.run({"steps": [{"id": "a", "run": "echo one"}], "answer": "{{step:a.output}}"})
    failed = retry(flow, run, step="a", input={"command": "false"})
    assert (failed["status"], failed["answer"]) == ("failed", run["answer"])
    assert "from before the retry" in failed["hint"]
    last = retry(flow, run, step="a", input={"command": "printf two"})
    assert (last["answer"], [each["answer"] for each in last["earlier_answers"]]) == ("two", [run["answer"]])
