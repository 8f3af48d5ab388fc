"""Random plans, failures, crashes and answers from people."""

import random
from contextlib import suppress

import pytest

from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import Answer, Approve, Reject, Retry
from switchboard.common.protocol.plan import Step
from switchboard.router.planner.context import Verdict
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import OPEN
from tests.router.composing import World, save
from tests.router.simulation import load

SEEDS = 80


def random_steps(dice, files=None, most=9):
    steps = []
    for index in range(dice.randint(1, most)):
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
        if files and dice.random() < 0.4:
            del step["agent"]
            step |= {"pipeline": dice.choice(files), "params": {"p": dice.choice([1, "{{params.p}}"])}}
        if files is not None and dice.random() < 0.2:
            step["always"] = True
            step.pop("until", None)
            if dice.random() < 0.5:
                del step["after"]
        steps.append({"id": step["id"], "question": "?", "after": after} if dice.random() < 0.05 else step)
    dice.shuffle(steps)
    return steps


def act(world, dice):
    run, scheduler = world.run, world.scheduler
    if dice.random() < 0.05:
        return world.restart()
    if dice.random() < 0.01:
        scheduler.cancel()
    elif dice.random() < 0.003:
        scheduler.stop("failed", "Over budget.")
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
    elif world.working:
        state, roll = run.steps[dice.choice(world.working)], dice.random()
        if roll < 0.1:
            scheduler.lost(state, "it died")
        elif roll < 0.2 and not state.is_call:
            scheduler.call(state, f"c{run.seq}", {"agent": dice.choice(["look", "change"])})
        elif roll < 0.25:
            scheduler.ask(state, f"a{run.seq}", {"question": "?"})
        else:
            scheduler.end(state, dice.random() < 0.7, "it broke" if roll < 0.45 else None)
    world.advance()


def check_every_start(events):
    run, began = Run("run"), 0
    for event in events:
        if event.status in ("reopened", "forked"):
            began = event.time
        if event.status in ("started", "expanded"):
            state = run.steps[event.step_id]
            assert state.status == "pending"
            awaited = [run.steps[name] for name in state.step.after if name in run.steps]
            assert all(each.clears or (state.step.always and each.status not in OPEN) for each in awaited)
            assert all(each.status in ("running", "waiting") for each in state.enclosing())
            assert not run.stopping or (state.cleans_up and not run.stopping.is_final)
            risky = state.step.author == "model" and state.step.agent and event.data.get("risk") != "read"
            if event.status == "started" and (state.step.approve or risky):
                assert state.approved is not None
            if state.item and state.step.max_parallel:
                assert sum(item.status == "running" for item in state.parent.children) < 2
        run.apply(event)
        if event.status == "finished" and not (run.stopping and run.stopping.is_final):
            check_cleaned_up(run, began)


def check_cleaned_up(run, began):
    """Each clean-up has had its turn, unless it or its pipeline was left out of this try."""
    for state in run.steps.values():
        is_due = state.step.always and state.ended > began and not (state.item or state.replaced_by)
        if is_due and (state.caller is None or (state.caller.started or 0) > began):
            assert state.clears or state.status == "failed", state.step.id


def play(world, dice, seed):
    for _ in range(5000):
        run = world.run
        if run.ended:
            break
        assert world.working or run.thinking or run.status == "waiting", seed
        act(world, dice)
    view = world.view
    assert view["status"] in ("succeeded", "failed", "cancelled"), seed
    assert not [step for step in view["steps"] if step["status"] in OPEN], seed
    if view["status"] == "succeeded":
        assert all(state.clears or state.replaced_by for state in world.run.plan), seed
    for state in world.run.steps.values():
        if state.own_frame and state.status == "succeeded":
            assert all(child.clears for child in state.children), seed
    return view


@pytest.mark.parametrize("batch", range(6))
def test_every_run_ends_in_order_and_its_journal_folds_to_the_live_state(batch):
    for seed in range(batch * 200, batch * 200 + 200):
        dice = random.Random(seed)
        fields = {"mode": dice.choice(["pipeline", "agent"]), "goal": dice.choice(["", "be done"])}
        steps, author = random_steps(dice), dice.choice(["person", "person", "model"])
        try:
            world = World(steps, author, **fields)
        except InputError as error:
            assert "cycle" in str(error), seed  # loops that overlap
            continue
        named = None
        for _ in range(2):
            view = play(world, dice, seed)
            assert "did not run" not in (view["error"] or "") or named, seed
            named = dice.choice(list(world.run.steps)) if view["status"] == "succeeded" else None
            edited = load({"steps": steps, **fields}, author) if dice.random() < 0.3 else None
            world.scheduler.retry(Retry(id="r", run="run", step=named), edited)
            world.advance()
        check_every_start(world.events)


@pytest.mark.parametrize("batch", range(3))
def test_so_do_runs_with_sub_pipelines_and_cleanups_through_edits_and_forks(batch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SWITCHBOARD_PROJECT", raising=False)
    for seed in range(batch * SEEDS, (batch + 1) * SEEDS):
        dice = random.Random(seed)

        def write(name, *inner, dice=dice):
            save(name, *random_steps(dice, inner, most=4), params={"p": 0})

        write("leaf.yaml")
        write("middle.yaml", "leaf.yaml")
        steps, author = random_steps(dice, ["leaf.yaml", "middle.yaml"], 5), dice.choice(["person", "model"])
        fields = {"mode": dice.choice(["pipeline", "agent"]), "params": {"p": 0}}
        try:
            world = World(steps, author, **fields)
        except InputError as error:
            assert "cycle" in str(error), seed
            continue
        is_partial = False
        for _ in range(3):
            view = play(world, dice, seed)
            assert is_partial or "did not run" not in (view["error"] or ""), seed
            check_every_start(world.events)
            is_partial = view["status"] == "succeeded" or dice.random() < 0.3
            named, edited = dice.choice(list(world.run.steps)) if is_partial else None, None
            if dice.random() < 0.4:
                write("leaf.yaml")
                with suppress(InputError):
                    edited = load({"steps": steps, **fields}, author, p=dice.randint(0, 1))
            command = Retry(id="r", run="run", step=named)
            if dice.random() < 0.3:
                world.fork(command, edited)
            else:
                world.scheduler.retry(command, edited)
                world.advance()
