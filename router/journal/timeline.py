"""A run's steps on a clock that stands still while the run waits for a person, or for a retry."""

from collections.abc import Iterable

from typing_extensions import TypedDict

from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState


class Bar(TypedDict):
    start: float  # seconds that the run had been running
    seconds: float
    critical: bool  # the run could not have ended sooner unless this step did


class Timeline(TypedDict):
    seconds: float
    bars: dict[str, Bar]  # by step, for those that have run


def timeline(run: Run, now: float) -> Timeline:
    present = run.ended or now
    spans = {
        state: (run.clock.at(state.started), run.clock.at(state.ended or present))
        for state in run.steps.values()
        if state.started and state.status not in ("pending", "waiting", "skipped") and not state.is_inherited
    }
    critical = _critical_path(run, {state: end for state, (_, end) in spans.items()})
    bars = {
        state.step.id: Bar(start=start, seconds=end - start, critical=state in critical)
        for state, (start, end) in spans.items()
    }
    return {"seconds": run.clock.at(present), "bars": bars}


def _critical_path(run: Run, ends: dict[StepState, float]) -> set[StepState]:
    """From the step that ended last, back through whatever each one waited for longest."""
    path: set[StepState] = set()
    turns: dict[tuple[StepState | None, int], list[StepState]] = {}
    for state in ends:
        turns.setdefault((state.parent, state.turn), []).append(state)

    def last(states: Iterable[StepState]) -> StepState | None:
        timed = (state for state in states if state in ends and state not in path)
        return max(timed, key=ends.__getitem__, default=None)

    open_ends = [last(run.plan)]
    while open_ends:
        if step := open_ends.pop():
            path.add(step)
            awaited = [*_awaited(run, step, ends), *turns.get((step.parent, step.turn - 1), [])]
            open_ends += [last(awaited), last(step.children)]
    return path


def _awaited(run: Run, state: StepState, ends: dict[StepState, float]) -> set[StepState]:
    """A step that took no time, such as a skipped one, only hands on what it waited for."""
    found: set[StepState] = set()
    unseen = list(state.step.after)
    while unseen:
        earlier = run.steps.get(unseen.pop())
        if earlier and earlier not in found:
            found.add(earlier)
            if earlier not in ends:
                unseen += earlier.step.after
    return found
