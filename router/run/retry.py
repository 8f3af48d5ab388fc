"""`retry`: continues a finished run in place, keeping the results that still hold."""

import json
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.protocol import events as e
from switchboard.common.protocol.commands import Retry
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.common.text import as_text
from switchboard.common.values import scalars
from switchboard.router.plan.catalog import Catalog
from switchboard.router.plan.file import STEP_FIELDS
from switchboard.router.run import edits, export, repair, reruns
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

# These fields say how a step is run, and not what it does, so an item that has succeeded would do the same.
_HANDLING = {"timeout", "retries", "max_parallel", "continue_on_failure", "approve"}


def retry(
    run: Run,
    command: Retry,
    edited: tuple[RunSpec, list[Step]] | None,
    catalog: Catalog,
    remade: Collection[StepState],
) -> Iterator[e.Event]:
    check(run, command)
    yield from reopen(run, command, *(edited or (run.spec, [])), catalog, remade)


def check(run: Run, command: Retry) -> None:
    if command.input is not None and (
        command.stage or command.pipeline or command.source or not command.step
    ):
        raise InputError("input: name the one `step` whose input to replace, and no stage or file.")
    if run.ended is None:
        raise InputError(f"Run {run.id} is still {run.status}. Wait for its end, or cancel it.", status=409)
    if command.seq is not None and command.seq < run.first_seq:
        raise InputError(f"Run {run.id} has been retried since you saw it. Look at it again.", status=409)
    if run.spec.plan_only and run.status == "succeeded":
        raise InputError(f"Run {run.id} only made a plan. Save that as a file, and run it.", status=409)


def reopen(
    run: Run,
    command: Retry,
    spec: RunSpec,
    steps: list[Step],
    catalog: Catalog,
    remade: Collection[StepState],
) -> Iterator[e.Event]:
    """`steps` are those of an edited file, and `remade` those whose outputs another run has replaced.

    Whatever is refused is refused before the first event.
    """
    edit = _Edit(run, spec, catalog)
    changed = edit.changed(steps)
    revised = edit.revised(steps)
    named = _named(run, command)
    new_input = None
    if command.input is not None:
        new_input = _new_input(run, named[0], command.input, command, catalog)
    if not (named or changed or revised) and run.status == "succeeded":
        named = list(_tolerated(run.plan))
        if not (named or steps):
            raise InputError(f"Every step of run {run.id} succeeded. Name a step or a stage.", status=409)
    stale = [run.steps[step.id] for step in changed if edit.outdates(step)]
    known = (run.steps[step.id] for step in changed if step.id in run.steps)
    named += [state for state in known if state.status == "failed" and state not in stale]
    named += _missed(run, command, [*named, *stale], remade)
    yield e.Reopened(spec.model_copy(update={"mode": command.mode or spec.mode}))
    if steps:
        yield from _take_file(run, steps, {step.id for step in changed})
    yield from _resets(run, command, [state for state in named if run.holds(state)], stale, revised)
    if new_input:
        yield new_input


def _resets(
    run: Run, command: Retry, named: list[StepState], stale: list[StepState], revised: list[StepState]
) -> Iterator[e.Event]:
    # A step that did not succeed keeps its finished parts, even if its failure was tolerated.
    again = [state for state in named if not _starts_anew(state)]
    parents = dict.fromkeys(parent for state in named for parent in state.enclosing())
    unfinished = [state for state in run.plan if not state.clears and not state.replaced_by]
    if run.spec.has_turns:  # what an earlier turn left undone, the model has chosen to leave
        unfinished = [state for state in unfinished if state.turn == max(len(run.conversation.turns) - 1, 0)]
    if command.step or command.stage:
        unfinished += [child for parent in parents for child in parent.children if child.caller]
        unfinished = [s for s in unfinished if s.status == "skipped" and not s.clears and s not in parents]
    fresh = dict.fromkeys([*filter(_starts_anew, named), *stale])
    fresh |= dict.fromkeys(reruns.descendants([*fresh, *again, *parents, *revised]))
    cleanups = [state for state in reruns.descendants(unfinished) if state.step.always]
    fresh |= dict.fromkeys([*cleanups, *reruns.descendants(cleanups)])
    whole = dict.fromkeys([*unfinished, *again, *reruns.with_items(revised)])
    # The steps around a named one only collect the results again, and their other parts stay as they ended.
    collecting = [state for state in parents if state not in fresh and state not in whole]
    yield reruns.rerun(reruns.with_undone(state for state in whole if state not in fresh), "person")
    if collecting:
        yield e.Reset("person", [state.step.id for state in collecting])
    outermost = (state for state in fresh if not any(parent in fresh for parent in state.enclosing()))
    yield e.Reset("fresh", [state.step.id for state in outermost])


def _missed(
    run: Run, command: Retry, again: list[StepState], remade: Collection[StepState]
) -> list[StepState]:
    """The kept steps whose files are gone, and which those that are to run come after."""
    gone = [*remade, *(state for state in run.steps.values() if state.is_undone)]
    if not gone:
        return []
    if not (command.step or command.stage):
        again = [*again, *(state for state in run.steps.values() if not (state.clears or state.replaced_by))]
    needed = reruns.needed_by(run, [*again, *reruns.descendants(again)], gone)
    makers = dict.fromkeys(named_step(run, state.step.id) for state in needed)
    return [state for state in makers if not state.replaced_by]


def _tolerated(states: list[StepState]) -> Iterator[StepState]:
    """The failures of a run that succeeded."""
    for state in states:
        if state.replaced_by:
            continue
        if state.status == "failed":
            yield state
        elif state.step.pipeline is not None:
            yield from _tolerated(state.children)


def _new_input(
    run: Run, state: StepState, input: dict[str, Any], command: Retry, catalog: Catalog
) -> e.Edited:
    if state.step.id != command.step:
        maker = state.step.id
        raise InputError(
            f"Only '{maker}' can make step '{command.step}' again, with its own input.", status=409
        )
    if state.replaced_by:
        raise InputError(
            f"Step '{state.replaced_by}' has replaced '{command.step}'. Edit that one.", status=409
        )
    return e.Edited(state.step.id, edits.for_rerun(run, state, input, command.author, catalog))


def _starts_anew(state: StepState) -> bool:
    return _is_done(state) and (not state.item or state.step.pipeline is not None)


def _is_done(state: StepState) -> bool:
    """A tolerated failure is not."""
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
        self.request = request != (before.query or before.request) or reruns.uses_params(request, self.params)

    def changed(self, steps: list[Step]) -> list[Step]:
        return [step for step in steps if self._differs(step, set(STEP_FIELDS))]

    def outdates(self, changed: Step) -> bool:
        """Whether nothing of a changed step may stay: its result, its finished items, or its turns."""
        if (known := self.run.steps.get(changed.id)) is None:
            return False
        if _is_done(known) or known.replaced_by or self.changes_what_is_given(changed):
            return True
        # A sub-pipeline compares its own steps when it is entered again.
        has_parts = any(each.for_each is not None or each.request for each in (known.step, changed))
        return has_parts and self._differs(changed, set(STEP_FIELDS) - _HANDLING)

    def _differs(self, step: Step, fields: set[str]) -> bool:
        """The file may be the one that the run began with, or the run's export, with its repairs."""
        if (known := self.run.steps.get(step.id)) is None or self.changes_what_is_given(step):
            return True
        earlier = (known.written, self._exported.get(step.id, known.written))
        edited = step.model_dump(include=fields)
        return not any(self.is_same(each.model_dump(include=fields), edited) for each in earlier)

    @cached_property
    def _exported(self) -> dict[str, Step]:
        return {step.id: step for step in export.current_steps(self.run)}

    def changes_what_is_given(self, step: Step) -> bool:
        """Whether the step gets a parameter or a request that the edit changed."""
        is_asked_otherwise = self.request and self.catalog.uses_model(step)
        return is_asked_otherwise or reruns.uses_params(export.templated(step), self.params)

    def revised(self, steps: list[Step]) -> list[StepState]:
        """The steps whose sub-pipeline is no longer the same."""
        known = ((self.run.steps.get(step.id), step) for step in steps if step.pipeline is not None)
        return [state for state, step in known if state and state.written.version != step.version]

    def is_same(self, stored: Any, edited: Any) -> bool:
        """As JSON, since Python takes 1, 1.0 and true for equal."""
        if not self.has_spellings:
            stored, edited = (scalars.map_scalars(each, _unspelled) for each in (stored, edited))
        return json.dumps(stored, sort_keys=True) == json.dumps(edited, sort_keys=True)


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


def named_step(run: Run, id: str) -> StepState:
    """The step itself, or else the one around it that alone can make it again."""
    if (state := run.steps.get(id)) is None:
        raise InputError(f"The run has no step '{id}'. {did_you_mean(id, run.steps)}", status=404)
    for each in state.lineage():
        if each.parent and not (each.item or each.caller):
            state = each.parent
    return state


def _named(run: Run, command: Retry) -> list[StepState]:
    named = []
    if command.step:
        named.append(named_step(run, command.step))
    if command.stage:
        stages = [state.step.stage for state in run.plan if state.step.stage]
        if command.stage not in stages:
            hint = did_you_mean(command.stage, stages)
            raise InputError(f"The run has no stage '{command.stage}'. {hint}", status=404)
        named += [state for state in run.plan if state.step.stage == command.stage]
    if not named:  # the steps after them would otherwise miss their files
        undone = [named_step(run, id) for id, state in run.steps.items() if state.is_undone]
        named = [state for state in dict.fromkeys(undone) if not state.replaced_by]
    return named
