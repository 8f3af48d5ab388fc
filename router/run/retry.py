"""`retry`: continues a finished run in place, keeping the results that still hold."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.protocol import events as e
from switchboard.common.protocol.commands import Retry
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.common.text import as_text
from switchboard.common.values import scalars
from switchboard.router.plan.catalog import Catalog
from switchboard.router.plan.file import STEP_FIELDS
from switchboard.router.plan.templates import references
from switchboard.router.run import export, repair
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState


def retry(
    run: Run, command: Retry, edited: tuple[RunSpec, list[Step]] | None, catalog: Catalog
) -> Iterator[e.Event]:
    if run.ended is None:
        raise InputError(f"Run {run.id} is still {run.status}. Wait for its end, or cancel it.", status=409)
    if command.seq is not None and command.seq < run.first_seq:
        raise InputError(f"Run {run.id} has been retried since you saw it. Look at it again.", status=409)
    if run.spec.plan_only and run.status == "succeeded":
        raise InputError(f"Run {run.id} only made a plan. Save that as a file, and run it.", status=409)
    spec, steps = edited or (run.spec, [])
    edit = _Edit(run, spec, catalog)
    changed = edit.changed(steps)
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
            or not edit.is_same(known.step.for_each, step.for_each)
            or edit.changes_what_is_given(step)
        )
    ]
    yield e.Reopened(spec.model_copy(update={"mode": command.mode or spec.mode}))
    if edited:
        yield from _take_file(run, steps, {step.id for step in changed})
    named = [state for state in named if run.holds(state)]
    # A step that did not succeed keeps its finished items, even if its failure was tolerated.
    again = [state for state in named if state.item or not _is_done(state)]
    parents = [state.parent for state in again if state.parent]
    fresh = dict.fromkeys([*(state for state in named if _is_done(state) and not state.item), *stale])
    fresh |= dict.fromkeys(_descendants([*fresh, *again, *parents]))
    unfinished = [state for state in run.plan if not state.clears and not state.replaced_by]
    if spec.has_turns:  # what an earlier turn left undone, the model has chosen to leave
        unfinished = [state for state in unfinished if state.turn == max(len(run.conversation.turns) - 1, 0)]
    if command.step or command.stage:
        unfinished = [state for state in unfinished if state.status == "skipped" and state not in parents]
    whole = [state for state in dict.fromkeys((*unfinished, *again)) if state not in fresh]
    # The step of a named item only collects the results again, and its other items stay as they ended.
    collecting = [state for state in parents if state not in fresh and state not in whole]
    yield repair.rerun([*whole, *(child for state in whole for child in _left_undone(state))], "person")
    if collecting:
        yield e.Reset("person", [state.step.id for state in collecting])
    yield e.Reset("fresh", [state.step.id for state in fresh])


def _left_undone(state: StepState) -> Iterator[StepState]:
    """What did not succeed in the last turn of a step's `request`."""
    for child in state.children:
        if child.status == "succeeded" or child.replaced_by:
            continue
        if child.item:
            yield from _left_undone(child)
        elif state.step.request is not None and child.turn == len(state.conversation.turns) - 1:
            yield child


def _is_done(state: StepState) -> bool:
    return state.clears and state.status != "failed"


class _Edit:
    """What an edited file changes about a run."""

    def __init__(self, run: Run, spec: RunSpec, catalog: Catalog) -> None:
        self.run = run
        self.catalog = catalog
        before = run.spec
        self.has_spellings = before.declared is not None or bool(before.query)
        self.params = {
            name for name, value in spec.params.items() if not self.is_same(before.params.get(name), value)
        }
        request = spec.query or spec.request
        self.request = request != (before.query or before.request) or self.uses_changed_params(request)

    def changed(self, steps: list[Step]) -> list[Step]:
        """The file may be the one that the run began with, or the run's export, with its repairs."""
        exported = {step.id: step for step in export.current_steps(self.run)} if steps else {}
        found = []
        for step in steps:
            known = self.run.steps.get(step.id)
            earlier = [known.written, exported.get(step.id, known.written)] if known else []
            unchanged = any(self.is_same(_fields(each), _fields(step)) for each in earlier)
            if not unchanged or self.changes_what_is_given(step):
                found.append(step)
        return found

    def changes_what_is_given(self, step: Step) -> bool:
        """Whether the step gets a parameter or a request that the edit changed."""
        agent = self.catalog.agents.get(step.agent)
        uses_model = step.compose is not None or (agent is not None and agent.uses_model)
        return (uses_model and self.request) or self.uses_changed_params(export.templated(step))

    def uses_changed_params(self, value: Any) -> bool:
        if isinstance(value, dict) and self.params:
            return any(map(self.uses_changed_params, value.values()))
        with suppress(InputError):  # `compose` and `request` are free text
            return any(each.kind == "param" and each.name in self.params for each, _ in references(value))
        return False

    def is_same(self, stored: Any, edited: Any) -> bool:
        """As JSON, since Python takes 1, 1.0 and true for equal."""
        if not self.has_spellings:
            stored, edited = (scalars.map_scalars(each, _unspelled) for each in (stored, edited))
        return json.dumps(stored, sort_keys=True) == json.dumps(edited, sort_keys=True)


def _fields(step: Step) -> dict[str, Any]:
    return step.model_dump(include=set(STEP_FIELDS))


def _unspelled(scalar: Any) -> Any:
    """Version 0.1 stored `True` as true or "true", and `NULL` as null."""
    return as_text(scalars.meant(scalars.read(scalar) if isinstance(scalar, str) else scalar))


def _take_file(run: Run, steps: list[Step], changed: set[str]) -> Iterator[e.Event]:
    """The file becomes the plan. Of the repairs, only good stand-ins for unchanged steps stay."""
    own = {step.id for step in steps}
    replaced: dict[str, str | None] = {}
    for old, new in export.stand_ins(run).items():
        if old in own:
            stands = run.steps[new].clears and old not in changed and new not in own
            replaced[old] = new if stands else None
    dropped = {state.step.id for state in run.plan} - own - set(replaced.values())
    yield e.Planned(steps, edited=True)
    yield from repair.rewire(run, {old: [new] for old, new in replaced.items() if new})
    yield e.Reset("fresh", [], replaced=replaced, drop=sorted(dropped))


def _named(run: Run, command: Retry) -> list[StepState]:
    named = []
    if command.step:
        if (state := run.steps.get(command.step)) is None:
            hint = did_you_mean(command.step, run.steps)
            raise InputError(f"The run has no step '{command.step}'. {hint}", status=404)
        while state.parent and not (
            state.item and not state.parent.parent
        ):  # only its caller can make it again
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
