"""Random turns, sub-requests, failures, crashes and answers from people."""

import random

import pytest

from switchboard.common.protocol import events as e
from switchboard.common.protocol.commands import Answer, Approve, Reject, Retry
from switchboard.common.protocol.messages import Usage
from switchboard.common.protocol.plan import RunSpec, Step, Turn
from switchboard.router.run import model_replies
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import OPEN
from switchboard.router.run.turns import Request
from tests.router.simulation import Simulation, catalog

MOST_TURNS = 4


class Asked(Simulation):
    def __init__(self, mode):
        self.catalog, self.clock = catalog(), 1.0
        self.rows, self.ready, self.replies, self.sent = [], [], [], {}
        self.scheduler = Scheduler(Run("run"), self)
        self.scheduler.accept(RunSpec(query="Do it", mode=mode, max_turns=MOST_TURNS), [])
        self.advance()


def random_step(request, dice):
    usable = [state.step.id for state in request.steps if state.status in ("succeeded", *OPEN)]
    step = Step(
        id=f"s{request.run.seq}", agent="", after=dice.sample(usable, min(len(usable), dice.randint(0, 2)))
    )
    kind = dice.choice(["look", "look", "change", "change", "question", "request"])
    if kind == "question":
        step.question = "Well?"
    elif kind == "request" and not request.owner:
        step.request = "Do a part"
    else:
        step.agent, step.input = "change" if kind == "change" else "look", {"n": dice.randint(0, 2)}
    if kind != "question" and dice.random() < 0.15:
        step.for_each = [1, 2]
    if failed := request.standing():
        step.replaces = dice.choice([None, failed[0].step.id])
    return step


def think(world, dice):
    step_id = dice.choice(list(world.run.thinking))
    request = Request(world.run, world.run.steps.get(step_id))
    is_writing = any(s.status != "skipped" for s in request.of_turn(len(request.conversation.turns)))
    roll = dice.random()
    if roll < 0.55 and request.turns_left > 0:
        steps = model_replies.checked(world.run, [random_step(request, dice)], world.catalog, step_id)
        world.scheduler.emit(e.Planned(steps))
    elif roll < 0.57:
        world.scheduler.take_thought(step_id, None, "The model is down.", Usage())
    elif is_writing or roll < 0.6:
        world.scheduler.take_thought(step_id, Turn(goes_on=True), None, Usage())
    else:
        last_word = Turn(answer="So it is.", met=dice.choice([None, None, False]))
        world.scheduler.take_thought(step_id, last_word, None, Usage())


def act(world, dice):
    run, scheduler = world.run, world.scheduler
    at_work = [state for state in run.running.values() if state.is_with_agent]
    if dice.random() < 0.04:
        return world.restart()
    if dice.random() < 0.005:
        scheduler.stop("cancelled", "Cancelled.")
    elif run.thinking and dice.random() < 0.6:
        think(world, dice)
    elif run.waiting and dice.random() < 0.5:
        state = dice.choice(list(run.waiting.values()))
        to = {"id": "c", "run": "run", "step": state.step.id}
        yes = Answer(**to, text="yes") if state.wait.kind == "question" else Approve(**to)
        scheduler.answer(yes if dice.random() < 0.9 else Reject(**to, reason=dice.choice(["", "no", "no"])))
    elif at_work and dice.random() < 0.05:
        scheduler.lost(dice.choice(at_work), "it died")
    elif at_work:
        scheduler.end(dice.choice(at_work), "result", "it broke" if dice.random() < 0.25 else None)
    world.advance()


def check_every_change(logs):
    """It is approved, its turn's plan is whole, and it runs again only if a person says so."""
    run, consents = Run("run"), set()
    for log in logs:
        event = e.event_of(log)
        if isinstance(event, e.Approved):
            consents.add(event.step_id)
        if isinstance(event, e.Started):
            state = run.steps[event.step_id]
            assert all(run.steps[name].clears for name in state.step.after)
            if event.risk != "read":
                consents.remove(event.step_id)
                planned = state.parent if state.item else state
                assert planned.turn < len((planned.owner or run).conversation.turns)
        run.apply(log)


@pytest.mark.parametrize("batch", range(4))
def test_every_request_ends_and_succeeds_only_with_no_failure_standing(batch):
    for seed in range(batch * 150, batch * 150 + 150):
        dice = random.Random(seed)
        world = Asked(dice.choice(["agent", "agent", "pipeline"]))
        for _ in range(2):
            for _ in range(5000):
                run = world.run
                if run.ended:
                    break
                is_at_work = any(state.is_with_agent for state in run.running.values())
                assert is_at_work or run.thinking or run.status == "waiting", seed
                act(world, dice)
            view = world.view
            assert view["ended"] and not [step for step in view["steps"] if step["status"] in OPEN], seed
            if view["status"] == "succeeded":
                assert not Request(world.run).standing(), seed
                break
            world.scheduler.retry(Retry(id="r", run="run"), None)
            world.advance()
        check_every_change(world.events)
