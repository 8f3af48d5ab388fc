"""Random plans, failures, crashes and answers from people."""

import random

import pytest

from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import Answer, Approve, Reject, Retry
from switchboard.common.protocol.plan import Step
from switchboard.router.planner.context import Verdict
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import OPEN
from tests.router.simulation import Simulation, load


def random_steps(dice):
    steps = []
    for index in range(dice.randint(1, 9)):
        earlier = [step["id"] for step in steps]
        after = dice.sample(earlier, dice.randint(0, min(3, index)))
        step = {"id": f"s{index}", "agent": dice.choice(["look", "change"]), "after": after}
        options = {
            "retries": 1,
            "approve": True,
            "continue_on_failure": True,
            "for_each": list(range(dice.randint(0, 4))),
            "max_parallel": 2,
            "when": f"{{{{step:{dice.choice(after)}.result}}}}" if after else "false",
            "until": {"condition": f"{{{{step:s{index}.result}}}}", "repeat": after[:1], "max": 2},
        }
        step |= {name: value for name, value in options.items() if dice.random() < 0.15}
        steps.append({"id": step["id"], "question": "?", "after": after} if dice.random() < 0.05 else step)
    dice.shuffle(steps)
    return steps


def act(world, dice):
    run, scheduler = world.run, world.scheduler
    if dice.random() < 0.05:
        return world.restart()
    if dice.random() < 0.01:
        scheduler.stop("cancelled", "Cancelled.")
    elif run.thinking and dice.random() < 0.5:
        phase = next(iter(run.thinking.values()))
        new = Step(id=f"new{run.seq}", agent="change", author="model", risk="write")
        new.replaces = dice.choice([None, *run.broken])
        world.thought(
            Verdict(dice.random() < 0.5, "why") if phase == "judge" else [new][: dice.randint(0, 3)]
        )
    elif run.waiting and dice.random() < 0.5:
        state = dice.choice(list(run.waiting.values()))
        to = {"id": "c", "run": "run", "step": state.step.id}
        yes = Answer(**to, text="yes") if state.wait.kind == "question" else Approve(**to)
        scheduler.answer(yes if dice.random() < 0.8 else Reject(**to, reason=dice.choice(["", "no"])))
    elif world.running:
        state, roll = run.steps[dice.choice(world.running)], dice.random()
        if roll < 0.1:
            scheduler.lost(state, "it died")
        elif roll < 0.2 and not state.parent:
            scheduler.call(state, f"c{run.seq}", {"agent": dice.choice(["look", "change"])})
        elif roll < 0.25:
            scheduler.ask(state, f"a{run.seq}", {"question": "?"})
        else:
            scheduler.end(state, dice.random() < 0.7, "it broke" if roll < 0.45 else None)
    world.advance()


def check_every_start(events):
    run = Run("run")
    for event in events:
        if event.status in ("started", "expanded"):
            state = run.steps[event.step_id]
            assert state.status == "pending"
            assert all(run.steps[name].clears for name in state.step.after if name in run.steps)
            risky = state.step.author == "model" and state.risk != "read"
            if event.status == "started" and (state.step.approve or risky):
                assert state.approved is not None
            if state.item and state.step.max_parallel:
                assert sum(item.status == "running" for item in state.parent.children) < 2
        run.apply(event)


@pytest.mark.parametrize("batch", range(6))
def test_every_run_ends_in_order_and_its_journal_folds_to_the_live_state(batch):
    for seed in range(batch * 200, batch * 200 + 200):
        dice = random.Random(seed)
        fields = {"mode": dice.choice(["pipeline", "agent"]), "goal": dice.choice(["", "be done"])}
        steps, author = random_steps(dice), dice.choice(["person", "person", "model"])
        try:
            world = Simulation(steps, author, **fields)
        except InputError as error:
            assert "cycle" in str(error), seed  # loops that overlap
            continue
        named = None
        for _ in range(2):
            for _ in range(3000):
                run = world.run
                if run.ended:
                    break
                assert world.running or run.thinking or run.status == "waiting", seed
                act(world, dice)
            view = world.view
            assert view["status"] in ("succeeded", "failed", "cancelled"), seed
            assert not [step for step in view["steps"] if step["status"] in OPEN], seed
            assert "did not run" not in (view["error"] or "") or named, seed
            if view["status"] == "succeeded":
                assert all(state.clears or state.replaced_by for state in world.run.plan), seed
            named = dice.choice(list(world.run.steps)) if view["status"] == "succeeded" else None
            edited = load({"steps": steps, **fields}, author) if dice.random() < 0.3 else None
            world.scheduler.retry(Retry(id="r", run="run", step=named), edited)
            world.advance()
        check_every_start(world.events)
