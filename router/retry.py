"""`retry`: continues a finished run in place, keeping the results that still hold."""

from collections.abc import Iterable

from common.commands import Retry
from common.errors import InputError, did_you_mean
from router import healing
from router.plan import RunSpec, Step
from router.scheduler import Scheduler
from router.step_state import StepState
from router.templates import references


def retry(run: Scheduler, command: Retry, edited: tuple[RunSpec, list[Step]] | None) -> None:
    if run.ended is None:
        raise InputError(f"Run {run.id} is still {run.status}. Wait for its end, or cancel it.", status=409)
    if run.spec.plan_only and run.status == "succeeded":
        raise InputError(f"Run {run.id} only made a plan. Save that as a file, and run it.", status=409)
    spec, steps = edited or (run.spec, [])
    changed = [step for step in steps if _differs(run, step, spec)]
    named = _named(run, command)
    if not (named or changed) and run.status == "succeeded":
        named = [state for state in run.plan if state.status == "failed" and not state.replaced_by]
        if not (named or edited):
            raise InputError(f"Every step of run {run.id} succeeded. Name a step or a stage.", status=409)
    # A step that failed keeps its finished items through an edit, unless the edit changes the items.
    stale = [
        known
        for step in changed
        if (known := run.steps.get(step.id))
        and (
            known.clears
            or known.replaced_by
            or known.step.for_each != step.for_each
            or spec.params != run.spec.params
        )
    ]
    run.emit("reopened", spec=spec.model_copy(update={"mode": command.mode or spec.mode}))
    if edited:
        _take_file(run, steps, {step.id for step in changed})
    named = [state for state in named if run.holds(state)]
    again = [state for state in named if state.item or not state.clears]
    parents = [state.parent for state in again if state.parent]
    fresh = dict.fromkeys([state for state in named if state.clears and not state.item] + stale)
    fresh |= dict.fromkeys(_descendants([*fresh, *again, *parents]))
    unfinished = [state for state in run.plan if not state.clears and not state.replaced_by]
    if command.step or command.stage:
        unfinished = [state for state in unfinished if state.status == "skipped"]
    healing.rerun(
        run, [s for s in dict.fromkeys((*unfinished, *again, *parents)) if s not in fresh], "person"
    )
    run.emit("reset", why="fresh", steps=[state.step.id for state in fresh])


def _differs(run: Scheduler, step: Step, spec: RunSpec) -> bool:
    if step.id not in run.steps or step != run.steps[step.id].written:
        return True
    used = references(
        [] if step.literal else [step.input, step.prompt, step.question, step.for_each, step.when]
    )
    return any(r.kind == "param" and spec.params.get(r.name) != run.spec.params.get(r.name) for r, _ in used)


def _take_file(run: Scheduler, steps: list[Step], changed: set[str]) -> None:
    """The file becomes the plan. Of the repairs, only good stand-ins for unchanged steps stay."""
    own = {step.id for step in steps}
    replaced: dict[str, str | None] = {}
    for state in (state for state in run.plan if state.replaced_by and state.step.id in own):
        last = state
        while last.replaced_by:
            last = run.steps[last.replaced_by]
        stands = last.clears and state.step.id not in changed and last.step.id not in own
        replaced[state.step.id] = last.step.id if stands else None
    dropped = {state.step.id for state in run.plan} - own - set(replaced.values())
    run.emit("planned", steps=steps, edited=True)
    healing.rewire(run, {old: [new] for old, new in replaced.items() if new})
    run.emit("reset", why="fresh", steps=[], replaced=replaced, drop=sorted(dropped))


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
