"""A step with a `pipeline` is a caller: that file's steps are its children, and its answer the result."""

import json
from collections.abc import Iterator
from typing import Any

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import Report
from switchboard.common.protocol.plan import Step
from switchboard.common.text import as_text, clip
from switchboard.router.plan import params, spelling
from switchboard.router.plan.catalog import Catalog
from switchboard.router.plan.templates import render
from switchboard.router.run import children, cleanup, export, holds, inputs, reruns, turns, wholeness
from switchboard.router.run.endings import Decision, End
from switchboard.router.run.scope import Scope
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import Frame, StepState


def enter(run: Run, caller: StepState, catalog: Catalog) -> Iterator[e.Event]:
    """A caller that runs again keeps the steps whose results still hold."""
    pipeline, before = run.pipeline_of(caller), caller.frame
    given = params.passed(pipeline.params, inputs.params_of(run, caller))
    values = spelling.settle(pipeline.steps, pipeline.params | given, catalog)
    if size := limits.oversize(text := as_text(values)):
        raise InputError(
            f"The parameters have {size:,} bytes; the limit is {limits.MESSAGE_BYTES:,}. Pass a file instead."
        )
    steps = [step.within(caller.step.id) for step in pipeline.steps]
    children.check_room(run, len(steps) - len(caller.children))
    if caller.children:
        yield from _try_again(caller)
        yield from _take_changes(run, caller, steps, Frame(values, pipeline.request), before, catalog)
    else:
        yield e.Planned(steps)
    shown = inputs.shortened(values, text)
    yield e.Started(caller.step.id, shown, caller.attempts + 1, caller.step.risk, "", "", output=values)


def go_on(run: Run, caller: StepState) -> Iterator[Decision]:
    """For a running caller, whenever a step inside it has changed."""
    if not caller.open:
        yield _ending(run, caller)
    elif caller.frame.is_troubled and not any(holds.is_busy(run, child) for child in caller.children):
        yield from cleanup.wind_down(run, caller.children)


def _try_again(caller: StepState) -> Iterator[e.Event]:
    """For the caller's `retries`, and for a repair. A person's `retry` has chosen the steps already."""
    if not caller.resets:
        return
    if any(child.step.always and child.attempts for child in caller.children):
        yield e.Reset("fresh", [child.step.id for child in caller.children])  # what they set up is gone
    else:
        yield reruns.rerun(list(reruns.left_undone(caller)), "caller")


def _take_changes(
    run: Run, caller: StepState, steps: list[Step], now: Frame, before: Frame, catalog: Catalog
) -> Iterator[e.Event]:
    """The file may have been edited for a retry, and the parameters may differ."""
    known = {child.step.id: child for child in caller.children}
    changed_params = {name for name, value in now.params.items() if _differ(value, before.params.get(name))}
    written: list[Step] = []
    stale: list[StepState] = []
    revised: list[StepState] = []
    for step in steps:
        child = known.pop(step.id, None)
        is_rewritten = child is None or _differ(_fields(child.written), _fields(step))
        is_revised = child is not None and child.written.version != step.version
        if is_rewritten or is_revised:
            written.append(step)
        if child is None:
            continue
        is_asked_otherwise = now.request != before.request and catalog.uses_model(step)
        if is_rewritten or is_asked_otherwise or reruns.uses_params(export.templated(step), changed_params):
            stale.append(child)
        elif is_revised:
            revised.append(child)
    if written:
        yield e.Planned(written, edited=True)
    if known:
        yield e.Reset("fresh", [], drop=list(known))
    if revised:
        yield reruns.rerun(reruns.with_undone(reruns.with_items(revised)), "caller")
    pending = [child for child in caller.children if child.status == "pending"]
    if outdated := dict.fromkeys([*stale, *reruns.descendants([*stale, *pending])]):
        yield e.Reset("fresh", [child.step.id for child in outdated])


def _fields(step: Step) -> dict[str, Any]:
    return step.model_dump(exclude={"version", "risk", "stage"})


def _differ(one: Any, other: Any) -> bool:
    """As JSON, since Python takes 1, 1.0 and true for equal."""
    return json.dumps(one, sort_keys=True) != json.dumps(other, sort_keys=True)


def _ending(run: Run, caller: StepState) -> End:
    undone = [child for child in caller.children if not child.clears]
    if failed := sorted(
        (each for each in undone if each.status == "failed"), key=lambda each: each.ended or 0
    ):
        return End(caller, error=turns.failure(failed), cause=children.common_cause(failed))
    if undone:
        names = clip(", ".join(child.step.id for child in undone), 300)
        return End(caller, error=f"These steps did not finish: {names}.")
    template, scope = run.pipeline_of(caller).answer, Scope(run, within=caller)
    try:
        answer = render(template, scope)
    except InputError as error:
        return End(caller, error=f"The answer of {caller.step.pipeline}: {error}", cause="permanent")
    flaws = wholeness.flaws_of_answer(template, answer, scope)
    return End(caller, answer, report=Report(inexact=flaws) if flaws else None)
