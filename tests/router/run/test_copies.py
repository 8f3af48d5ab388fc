import json

import pytest

from switchboard.common.protocol.commands import Approve, Reject
from switchboard.common.protocol.messages import Action, NodeDescriptor, Report
from switchboard.router.run import copies
from tests.router import simulation
from tests.router.simulation import Simulation

TO = {"id": "command", "run": "run"}


@pytest.fixture(autouse=True)
def with_a_sandbox(monkeypatch):
    agents = simulation.catalog()
    action = Action(name="run", risk="execute", on_copy_unless=["outside"])
    agents.add(NodeDescriptor(id="box", actions=[action]))
    monkeypatch.setattr(simulation, "catalog", lambda: agents)


def commands(*ids, author="model", **fields):
    steps = [
        {"id": id, "agent": "box", "input": {"outside": id == "out"}, "after": [], **fields} for id in ids
    ]
    return Simulation(steps, author)


def copy_of(world, id):
    return json.loads(world.sent[id])["context"]["on_copy"]


def ask(world, id, risk="write"):
    world.scheduler.ask(world.run.steps[id], f"ref{id}", {"question": "Apply?", "risk": risk})
    world.advance()


def lose(world, id):
    world.scheduler.lost(world.run.steps[id], "it was killed")
    world.advance()


def answer(world, command):
    world.scheduler.answer(command)
    world.advance()


def test_a_models_command_starts_as_a_read_unless_it_wants_out():
    world = commands("in", "out")
    assert world.statuses == {"in": "running", "out": "waiting"}
    assert [step["risk"] for step in world.view["steps"]] == ["read", "execute"]
    assert copies.OUTSIDE in world.run.steps["out"].wait.message
    answer(world, Approve(**TO))
    assert (copy_of(world, "in"), copy_of(world, "out")) == (1, 0)


def test_a_persons_command_gets_no_copy():
    assert copy_of(commands("a", author="person"), "a") == 0


def test_allowing_from_a_diff_covers_other_diffs_and_nothing_else():
    world = commands("a", "b", "later", "protected", "later_protected", "out")
    for id, risk in (("a", "write"), ("b", "write"), ("protected", "execute")):
        ask(world, id, risk)
    answer(world, Approve(**TO, step="a", allow_agent=True))
    world.restart()
    ask(world, "later")
    ask(world, "later_protected", "execute")
    assert world.run.waiting.keys() == {"protected", "later_protected", "out"}
    assert world.view["allow"] == ["box in the sandbox"]


def test_a_lost_attempt_goes_on_with_its_copy_and_its_approval_and_a_retry_does_not():
    world = commands("a", retries=1)
    ask(world, "a")
    answer(world, Approve(**TO))
    lose(world, "a")
    assert (world.statuses, copy_of(world, "a"), world.run.steps["a"].risk) == ({"a": "running"}, 1, "write")
    ask(world, "a")
    assert world.statuses == {"a": "running"}
    world.finish("a", error="it broke")
    assert (copy_of(world, "a"), world.run.steps["a"].risk) == (3, "read")
    ask(world, "a")
    assert world.statuses == {"a": "waiting"}


def test_a_rejection_stands_when_the_agent_is_lost():
    world = commands("a", retries=1)
    ask(world, "a")
    answer(world, Reject(**TO))
    lose(world, "a")
    state = world.run.steps["a"]
    assert (state.status, state.cause, state.attempts, state.has_effects) == ("failed", "declined", 1, False)


def test_a_command_that_gets_no_sandbox_asks_first_and_is_never_repeated_unasked():
    world = commands("a")
    world.finish("a", error="No sandbox.", report=Report(needs_outside=True))
    assert copies.NO_SANDBOX in world.run.steps["a"].wait.message
    answer(world, Approve(**TO))
    assert (copy_of(world, "a"), world.run.steps["a"].risk) == (0, "execute")
    lose(world, "a")
    assert world.run.steps["a"].wait.kind == "unknown"
