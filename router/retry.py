"""`retry`: continues a finished run in place, keeping the results that still hold."""

from collections.abc import Iterable

from common.commands import Retry
from common.errors import InputError, did_you_mean
from router import healing
from router.plan import RunSpec, Step
from router.scheduler import Scheduler
from router.state import StepState


def retry(run: Scheduler, command: Retry, edited: tuple[RunSpec, list[Step]] | None) -> None:
    if run.ended is None:
        raise InputError(f"Run {run.id} is still {run.status}. Wait for its end, or cancel it.", status=409)
    if run.spec.plan_only and run.status == "succeeded":
        raise InputError(f"Run {run.id} only made a plan. Save that as a file, and run it.", status=409)
    spec, steps = edited or (run.spec, [])
    steps = [step for step in steps if step.id not in run.steps or step != run.steps[step.id].step]
    dropped = {state.step.id for state in run.plan} - {step.id for step in edited[1]} if edited else set()
    named = _named(run, command)
    if not (named or steps or dropped or run.status != "succeeded"):
        named = [state for state in run.plan if state.status == "failed" and not state.replaced_by]
        if not named:
            raise InputError(f"Every step of run {run.id} succeeded. Name a step or a stage.", status=409)
    # A step that failed keeps its finished items through an edit, unless the edit changes the items.
    stale = [
        known
        for step in steps
        if (known := run.steps.get(step.id)) and (known.clears or known.step.for_each != step.for_each)
    ]
    run.emit("reopened", spec=spec.model_copy(update={"mode": command.mode or spec.mode}))
    if steps or dropped:
        run.emit("planned", steps=steps)
        run.emit("reset", why="fresh", steps=[], drop=sorted(dropped))
    named = [state for state in named if state.step.id in run.steps]
    again = [state for state in named if state.item or not state.clears]
    parents = [state.parent for state in again if state.parent]
    fresh = [state for state in named if state not in again] + stale
    fresh += _descendants([*fresh, *again, *parents])
    unfinished = [s for s in run.plan if not s.clears and not s.replaced_by]
    if command.step or command.stage:
        unfinished = [state for state in unfinished if state.status == "skipped"]
    chosen = set(fresh)
    healing.rerun(
        run, [s for s in dict.fromkeys((*unfinished, *again, *parents)) if s not in chosen], "person"
    )
    run.emit("reset", why="fresh", steps=[state.step.id for state in dict.fromkeys(fresh)])


def _named(run: Scheduler, command: Retry) -> list[StepState]:
    named = []
    if command.step:
        if (state := run.steps.get(command.step)) is None:
            hint = did_you_mean(command.step, run.steps)
            raise InputError(f"The run has no step '{command.step}'. {hint}", status=404)
        while state.parent and not state.item:  # a tool call can only be made again by its caller
            state = state.parent
        named.append(state)
    if command.stage:
        stages = [state.step.stage for state in run.plan if state.step.stage]
        if command.stage not in stages:
            hint = did_you_mean(command.stage, stages)
            raise InputError(f"The run has no stage '{command.stage}'. {hint}", status=404)
        named += [state for state in run.plan if state.step.stage == command.stage]
    return named


def _descendants(states: Iterable[StepState]) -> list[StepState]:
    """The steps that used these steps' results."""
    found: dict[StepState, None] = {}
    todo = list(states)
    while todo:
        for dependent in todo.pop().dependents:
            if dependent not in found:
                found[dependent] = None
                todo.append(dependent)
    return [state for state in found if not state.replaced_by]
