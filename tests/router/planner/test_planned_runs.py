"""Requests on a real dataflow, with a scripted model."""

import threading

import pytest

from tests.project import eventually
from tests.scripted_model import Reply, direct, plan, step


@pytest.fixture
def project(flow):
    return flow


@pytest.fixture
def model(flow):
    return flow.model


def statuses(project, run):
    return [each["status"] for each in project.http.get(f"/api/runs/{run['id']}").json()["steps"]]


def test_step_1_runs_before_the_plan_has_finished_streaming_and_a_write_does_not(project, model):
    gate = threading.Event()
    save = step("toy.append", path=str(project.dir / "log"), line="$1")
    model.on("plan", plan(step("toy.echo", value="early"), save, gate, step("toy.echo", value="late")))
    model.on("answer", "Done.")
    run = project.run("Go", wait=0, allow=["write"])
    eventually(lambda: statuses(project, run) == ["succeeded", "pending"])
    assert not (project.dir / "log").exists()
    gate.set()
    assert project.settle(run["id"])["answer"] == "Done."
    assert (project.dir / "log").read_text() == "early\n"


def test_five_steps_cost_two_model_calls(project, model):
    chain = [step("toy.echo", value=f"${n}") for n in range(1, 5)]
    model.on("plan", plan(step("toy.echo", value={"n": 1}), *chain)).on("answer", "One.")
    run = project.run("Pass it on")
    assert [each["result"] for each in run["steps"]] == [{"n": 1}] * 5
    assert (run["answer"], run["usage"]["calls"]) == ("One.", 2)
    assert [request.phase for request in model.requests] == ["plan", "answer"]


def test_a_plan_extracts_a_list_and_repeats_over_it(project, model):
    names = {"type": "array", "items": {"type": "string"}}
    greet = step("toy.echo", value="Hello {{item}}", for_each="$1")
    model.queue(plan(step("react", task="Who came?", schema=names), greet), "[1]", '["Ada", "Bo"]', "Done.")
    run = project.run("Greet each guest")
    assert [each["result"] for each in run["steps"][:2]] == [["Ada", "Bo"], ["Hello Ada", "Hello Bo"]]


def test_a_composed_input_and_a_question_reach_their_steps(project, model):
    model.on(
        "plan", plan(step("ask", question="Which colour?"), step("toy.echo", compose="its code", after=[1]))
    )
    model.on("compose", lambda request: {"value": "#f00" if "Result: red" in request.last else "?"})
    model.on("answer", "Done.")
    run = project.run("Pick a colour")
    assert run["status"] == "waiting"
    assert project.cli("reply", run["id"], "red").returncode == 0
    assert project.settle(run["id"])["steps"][1]["result"] == "#f00"


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Reply("Incorrect API key", status=401), "SWITCHBOARD_LLM_KEY"),
        (Reply("The model does not exist", status=404), "SWITCHBOARD_LLM_MODEL"),
        (Reply("", finish=None), "broke off"),
        ("First I would look around.", "no valid plan"),
        (plan(step("toy.echo", value="$2"), step("toy.echo", value="$1")), "no cycle"),
        (plan(step("weather", city="Oslo")), "toy.echo, "),
        (plan(), "No agent can serve"),
    ],
)
def test_a_bad_model_fails_the_run_with_the_fix_and_the_dataflow_serves_on(project, model, reply, said):
    model.on("plan", reply)
    run = project.run("Do something")
    assert run["status"] == "failed" and said in run["error"]
    model.on("plan", direct("Hello."))
    assert project.run("Hello")["answer"] == "Hello."
