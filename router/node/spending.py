"""Journals a run's model calls, and stops a run that has spent its budget on them."""

from switchboard.common.protocol import events as e
from switchboard.common.protocol.calls import PackedCall
from switchboard.router.journal.writer import Journal
from switchboard.router.run import policy
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.step_state import OPEN, StepState


def keep_call(
    journal: Journal, scheduler: Scheduler, packed: PackedCall, step_id: str | None, attempt: int | None
) -> None:
    """An agent sends a call until it hears that it is kept, so one may come twice."""
    run, call = scheduler.run, packed.call
    if run.ended is not None or call.id in run.call_ids:
        return
    was_priced = not run.usage.unpriced
    journal.keep_parts(run.id, packed.parts)
    scheduler.emit(e.Called(call, step_id, attempt))
    if run.spec.max_cost and was_priced and run.usage.unpriced:
        remark = (
            f"Warning: max_cost cannot be enforced: the price of {call.model or 'the model'} is unknown. "
            "Set `prices` under [llm] in config.toml, or use max_tokens."
        )
        scheduler.emit(e.Logged(remark))


def stop_if_overspent(scheduler: Scheduler, now: float) -> None:
    """A run whose last step has ended keeps the result that it has paid for."""
    run = scheduler.run
    if run.ended is not None or run.stopping or not policy.overspent(run, now):
        return
    if any(map(_has_work_left, run.steps.values())):
        scheduler.heed_budgets()


def _has_work_left(state: StepState) -> bool:
    """A step that only waits to collect its items has none."""
    return state.is_with_agent or (state.status in OPEN and not state.children)
