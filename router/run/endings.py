"""How an attempt ends, and whether its step runs again."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from switchboard.common.errors import InputError
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import Report, Schema
from switchboard.common.protocol.plan import Until
from switchboard.common.values.validation import fitting_value
from switchboard.router.run import wholeness
from switchboard.router.run.ports import Verdict
from switchboard.router.run.scope import Scope
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import OPEN, REFUSALS, StepState

Ending = e.Completed | e.Failed | e.Skipped | e.Cancelled


class Attempt(NamedTuple):
    result: Any
    error: str | None
    report: Report | None
    cause: e.Cause
    skip: str  # why the step did not run
    cached: Verdict | None = None


class End(NamedTuple):
    """Has the scheduler end a step that no agent holds, as if one had answered."""

    state: StepState
    result: Any = None
    error: str | None = None
    report: Report | None = None
    cause: e.Cause = ""


Decision = e.Event | End


def end(run: Run, state: StepState, attempt: Attempt, now: float) -> tuple[Ending, e.Reset | None]:
    if state.step.result_schema is not None and state.step.for_each is None and not attempt.cached:
        attempt = _structured(attempt, state.step.result_schema)
    step, error, cause = state.step, attempt.error, _cause(state, attempt)
    reset = None
    is_tolerated = step.continue_on_failure and cause not in REFUSALS
    if step.until and not run.stops(state) and (error is None or is_tolerated):
        try:
            reset = _next_pass(run, state, step.until, attempt)
        except InputError as problem:
            error, cause = str(problem), "permanent"

    ending: Ending
    if error is None and attempt.skip:
        ending = e.Skipped(step.id, message=attempt.skip, cause="when")
    elif error is None and attempt.cached:
        ending = e.Completed(step.id, cached=True, input=attempt.cached.input)
    elif error is None:
        ending = e.Completed(step.id, cached=_did_nothing_anew(state))
    elif run.stops(state) or state.is_orphan:
        ending = e.Cancelled(step.id, message=error)
    else:
        again = not cause and step.for_each is None and state.resets.count("retries") < step.retries
        ending = e.Failed(step.id, message=error, cause=cause, again=again)
        reset = e.Reset("retries", [step.id]) if again else reset

    ending.report = attempt.report
    ending.collected = step.for_each is not None and state.status == "running"
    ending.output = None if ending.collected else attempt.result
    if state.status != "pending" and state.started:
        ending.seconds = round(now - state.started, 6)
    return ending, reset


def close(states: Iterable[StepState], why: str) -> Iterator[e.Event]:
    """For those that are still open when their run or their sub-pipeline ends."""
    for state in [each for each in states if each.status in OPEN]:
        if state.error:
            yield failed_again(state)
        else:
            yield e.Skipped(state.step.id, message=why)


def failed_again(state: StepState) -> e.Failed:
    """It failed, and the rerun that was meant for it never came."""
    return e.Failed(state.step.id, state.result, state.error or "", cause=state.cause)


def _did_nothing_anew(state: StepState) -> bool:
    if not state.children or state.worker:
        return False
    return all(child.cached for child in state.children if child.status != "skipped")


def _structured(attempt: Attempt, schema: Schema) -> Attempt:
    """Whatever the agent made of the step's `schema`, its result fits or the step fails."""
    if attempt.error is not None or attempt.skip:
        return attempt
    try:
        return attempt._replace(result=fitting_value(attempt.result, schema))
    except (ValueError, InputError) as problem:
        return attempt._replace(error=f"The result does not fit the step's `schema`: {problem}")


def _cause(state: StepState, attempt: Attempt) -> e.Cause:
    """A person's "no" to a step or its tool calls, or a call still under way, rules out a retry."""
    sums_up_children = state.step.for_each is not None or state.step.pipeline is not None
    if attempt.error is None or sums_up_children or attempt.cause in REFUSALS:
        return attempt.cause
    causes: set[e.Cause] = {state.cause} if state.status == "running" else set()
    for child in state.children:
        if child.status not in OPEN:
            causes.add(child.cause)
        elif child.has_effects:
            causes.add("unknown")
    for refusal in REFUSALS:
        if refusal in causes:
            return refusal
    if attempt.report and not attempt.report.retryable:
        return attempt.cause or "permanent"
    return attempt.cause


def _next_pass(run: Run, state: StepState, until: Until, attempt: Attempt) -> e.Reset | None:
    """None once the condition holds. Raises InputError if it cannot be tested, or no pass is left."""
    ended = replace(state, result=attempt.result, error=attempt.error)
    ended.status = "skipped" if attempt.skip else "failed" if attempt.error else "succeeded"
    ended.inexact = attempt.report.inexact if attempt.report else {}
    if wholeness.holds(until.condition, Scope(run, ended)):
        return None
    if state.loops + 1 >= until.max:
        raise InputError(f"`until` is still false after {until.max} passes: {until.condition}")
    return e.Reset("loop", [*until.repeat, state.step.id], step_id=state.step.id)
