"""The steps that a step adds to its run: the items of `for_each`, and an agent's calls."""

from collections import deque
from typing import Any

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.protocol import events as e
from switchboard.common.protocol.plan import Step
from switchboard.common.text import clip
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run import wholeness
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import REFUSALS, StepState

# The first of these that any item has is its step's. One item that a retry may help makes that worth trying.
_CAUSES: tuple[e.Cause, ...] = (*REFUSALS, "", "permanent")


def check_room(run: Run, count: int) -> None:
    if (total := len(run.steps) + count) > limits.STEPS:
        raise InputError(f"The run would have {total:,} steps; the limit is {limits.STEPS:,}.", status=413)


def expansion(run: Run, state: StepState, items: list[Any]) -> e.Expanded:
    check_room(run, len(items))
    return e.Expanded(state.step.id, items, f"{len(items)} items")


def failure_of_items(state: StepState) -> tuple[str | None, e.Cause]:
    failed = [item for item in state.children if item.status != "succeeded"]
    if not failed:
        return None, ""
    first = f"{failed[0].step.id}: {clip(failed[0].error or failed[0].status, 2000)}"
    return f"{len(failed)} of {len(state.children)} items failed. {first}", common_cause(failed)


def common_cause(failed: list[StepState]) -> e.Cause:
    return min((state.cause for state in failed), key=_CAUSES.index)


def called_step(run: Run, parent: StepState, ref: str, request: dict[str, Any], catalog: Catalog) -> Step:
    name = f"{parent.step.id}.{ref}"
    if 1 + sum(each.is_call for each in parent.lineage()) > limits.CALL_DEPTH:
        raise InputError(f"Delegation is past the limit of {limits.CALL_DEPTH} levels. Do the work yourself.")
    if run.stopping and run.stops(parent):
        raise InputError(run.stopping.message)
    check_room(run, 1)
    given = {field: request[field] for field in ("agent", "input", "prompt") if field in request}
    step = Step(**given, id=name, author="model", parent=parent.step.id, literal=True)
    step.agent = catalog.agent(step.agent).id
    step.risk = catalog.select(step.agent, step.input).risk
    return step


def error_for_caller(parent: StepState, child: StepState, catalog: Catalog) -> str | None:
    """A model is only shown a result. Any other caller needs it whole."""
    caller = catalog.agents.get(parent.step.agent)
    if child.error is None and not (caller and caller.uses_model):
        return wholeness.why_withheld([child]) or None
    return child.error


class ItemLimits:
    """Holds each step's items to its `max_parallel`."""

    def __init__(self, run: Run) -> None:
        self._admitted: dict[StepState, set[StepState]] = {}
        self._backlog: dict[StepState, deque[StepState]] = {}
        for state in (*run.running.values(), *run.waiting.values()):
            if state.item and state.parent:
                self._admitted.setdefault(state.parent, set()).add(state)

    def admit(self, state: StepState) -> bool:
        """False for an item that must wait for `release`."""
        if not (state.item and state.parent and state.step.max_parallel):
            return True
        admitted = self._admitted.setdefault(state.parent, set())
        if state in admitted or len(admitted) < state.step.max_parallel:
            admitted.add(state)
            return True
        self._backlog.setdefault(state.parent, deque()).append(state)
        return False

    def release(self, parent: StepState, ended: StepState) -> list[StepState]:
        """The items that may now go ahead."""
        admitted, backlog = self._admitted.get(parent, set()), self._backlog.get(parent)
        admitted.discard(ended)
        released = []
        while backlog and len(admitted) < (ended.step.max_parallel or limits.STEPS):
            if (item := backlog.popleft()).status == "pending":
                admitted.add(item)
                released.append(item)
        return released

    def forget(self, parent: StepState) -> None:
        self._admitted.pop(parent, None)
        self._backlog.pop(parent, None)
