"""Steps with `always`. Once their pipeline can go no further, the rest is given up and they run in order."""

from collections.abc import Iterator

from switchboard.common.protocol import events as e
from switchboard.common.text import clip, one_line
from switchboard.router.run import endings, holds
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import OPEN, StepState

STOPPED = "The clean-up was stopped by a person."
_NAMED_FAILURES = 3


def fail(run: Run, message: str) -> Iterator[e.Event]:
    """Ends a run that has nothing left to try."""
    if _is_owed(run, run.plan):
        yield from _give_up(run, run.plan)
        yield e.Stopping("failed", message)
    else:
        yield e.Finished("failed", message=message)


def after_stop(run: Run, stopping: e.Stopping) -> Iterator[e.Event]:
    """For a stopped run in which nothing is under way. Its outcome stands, whatever the clean-up does."""
    if _is_owed(run, run.plan):
        yield from wind_down(run, run.plan)
        return
    remarks = [STOPPED] if stopping.is_final else _failures(run, stopping.message)
    yield e.Finished(stopping.status, message="\n".join([stopping.message, *remarks]))


def wind_down(run: Run, steps: list[StepState]) -> Iterator[e.Event]:
    """For the steps of one pipeline, each time that none of them can go on."""
    yield from _give_up(run, steps)
    yield from release(run, steps)


def release(run: Run, steps: list[StepState]) -> Iterator[e.Event]:
    """The clean-ups among these for which nothing is left to wait, in a pipeline that has been given up."""
    for state in steps:
        awaited = (run.steps[name] for name in state.step.after if name in run.steps)
        if _is_held(run, state) and not any(each.status in OPEN for each in awaited):
            yield e.Released(state.step.id)


def is_under_way(run: Run) -> bool:
    return any(state.step.always and holds.is_busy(run, state) for state in run.steps.values())


def _is_held(run: Run, state: StepState) -> bool:
    """Whether it is a clean-up that waits for other steps."""
    is_waiting = state.step.always and state.status == "pending" and not state.is_ready
    return is_waiting and not (run.stops(state) or run.spec.plan_only)


def _is_owed(run: Run, steps: list[StepState]) -> bool:
    """A sub-pipeline that has not begun has nothing to clean up."""
    return any(
        _is_held(run, state) or (state.status == "running" and _is_owed(run, state.children))
        for state in steps
    )


def _give_up(run: Run, steps: list[StepState]) -> Iterator[e.Event]:
    for state in steps:
        if state.status == "running" and _is_owed(run, state.children):
            yield from _give_up(run, state.children)  # it ends once they have
        elif state.status in OPEN and not _is_held(run, state):
            yield from endings.close(state.family(), "Its pipeline ended before this step.")


def _failures(run: Run, told: str) -> list[str]:
    failed = [
        state
        for state in run.steps.values()
        if state.step.always and state.status == "failed" and not (state.item or state.clears)
    ]
    return [
        f"The clean-up '{clip(state.step.id, 200)}' failed too: {one_line(state.error, 600)}"
        for state in failed[:_NAMED_FAILURES]
        if f"Step '{state.step.id}' failed" not in told
    ]
