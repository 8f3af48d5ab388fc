"""Nothing that changes things happens twice, too early, or against a person's word."""

import json

import pytest

from switchboard.common.protocol.commands import Approve, Reject, Retry
from switchboard.common.protocol.plan import Step
from tests.router.simulation import Simulation, load

TO = {"id": "command", "run": "run"}


def new(id, *after):
    return Step(id=id, agent="change", after=list(after), author="model", risk="write")


def answer(world, command):
    world.scheduler.answer(command)
    world.advance()


def call(world, agent):
    world.scheduler.call(world.run.steps["a"], "tool", {"agent": agent})
    world.advance()


def test_a_step_still_waits_when_the_stand_in_for_its_dependency_never_ran():
    steps = [
        {"id": "a", "agent": "change", "approve": True},
        {"id": "publish", "agent": "change", "after": "a"},
    ]
    world = Simulation(steps, mode="agent")
    for replan in ([new("r1"), new("r2", "r1")], [new("r3")]):
        answer(world, Reject(**TO, reason="another way"))
        world.thought(replan)
    assert world.statuses == {"a": "failed", "publish": "pending", "r1": "failed", "r3": "waiting"}
    answer(world, Approve(**TO))
    world.finish("r3")
    assert world.running == ["publish"]


def test_a_retry_from_an_unchanged_file_keeps_a_step_that_a_patch_mended():
    pipeline = {"steps": [{"id": "pay", "agent": "change"}, {"id": "b", "agent": "look", "after": "pay"}]}
    world = Simulation(**pipeline, mode="agent", max_rounds=3, allow=["write"])
    world.finish("pay", error="no")
    world.finish("pay", error="no")
    world.thought([new("patch")])
    for id, error in (("patch", None), ("pay", None), ("b", "no")):
        world.finish(id, error=error)
    world.scheduler.retry(Retry(**TO), load(pipeline))
    world.advance()
    assert world.statuses == {"pay": "succeeded", "b": "running"}


def test_a_retry_with_another_parameter_reruns_the_steps_that_used_it():
    steps = [{"id": "a", "agent": "look", "input": "{{params.v}}"}, {"id": "b", "agent": "look"}]
    world = Simulation(steps, params={"v": "1"})
    world.finish("a")
    world.finish("b")
    world.scheduler.retry(Retry(**TO), load({"steps": steps, "params": {"v": "1"}}, v="2"))
    world.advance()
    assert (world.running, json.loads(world.sent["a"])["input"]) == (["a"], "2")


def test_a_loop_does_not_repeat_what_a_person_turned_down():
    world = Simulation([{"id": "a", "agent": "change", "until": "false", "continue_on_failure": True}])
    world.scheduler.lost(world.run.steps["a"], "it died")
    answer(world, Reject(**TO))
    assert world.view["steps"][0]["attempts"] == 1


def test_a_retried_step_finds_its_finished_tool_call_done():
    world = Simulation([{"id": "a", "agent": "look", "retries": 1}], allow=["write"])
    call(world, "change")
    world.finish("a.tool", "sent")
    world.finish("a", error="the model is down")
    call(world, "change")
    assert (world.running, world.replies[-1]) == (["a"], ("tool", "sent", None))


def test_a_lost_step_and_its_lost_child_both_run_again():
    world = Simulation([{"id": "a", "agent": "look"}])
    call(world, "look")
    for state in list(world.run.running.values()):
        world.scheduler.lost(state, "it died")
    world.advance()
    assert world.running == ["a", "a.tool"]


@pytest.mark.parametrize("author", ["person", "model"])
def test_a_read_step_that_got_leave_to_write_is_not_sent_again_unasked(author):
    world = Simulation([{"id": "a", "agent": "look"}], author)
    world.scheduler.ask(world.run.steps["a"], "ref", {"question": "May I?", "risk": "write"})
    if author == "model":
        answer(world, Approve(**TO))
    world.scheduler.lost(world.run.steps["a"], "it died")
    assert world.view["steps"][0]["wait"]["kind"] == "unknown"


def test_an_agents_question_that_is_turned_down_is_not_put_again():
    world = Simulation([{"id": "a", "agent": "look"}], "model", mode="agent")
    world.scheduler.ask(world.run.steps["a"], "ref", {"question": "Read .env?", "risk": "read"})
    answer(world, Reject(**TO))
    world.finish("a", error="Rejected by a person.")
    assert (world.view["status"], world.view["rounds"]) == ("failed", [])


def test_an_input_that_the_model_composes_needs_approval_in_a_persons_pipeline():
    world = Simulation([{"id": "a", "agent": "shell", "compose": "a command that cleans up"}])
    world.thought({"command": "rm -r build"})
    assert (world.view["status"], world.view["steps"][0]["input"]) == ("waiting", {"command": "rm -r build"})


def test_allowing_an_agent_that_writes_does_not_let_it_execute():
    world = Simulation([{"id": "a", "agent": "change"}], allow=["change"])
    world.run.steps["a"].step.author = "model"
    world.scheduler.ask(world.run.steps["a"], "ref", {"question": "Edit a git hook?", "risk": "execute"})
    assert (list(world.run.waiting), world.replies) == (["a"], [])
