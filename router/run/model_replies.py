"""What follows from each reply of the router's model."""

from collections.abc import Iterator
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import Usage
from switchboard.common.protocol.plan import Step
from switchboard.common.protocol.views import Phase
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run import children, repair, turns
from switchboard.router.run.state import Run


def checked(run: Run, steps: list[Step], catalog: Catalog, parent: str | None = None) -> list[Step]:
    """A model's steps, held to the router's rules whatever the planner did."""
    children.check_room(run, len(steps))
    steps = [step.model_copy(update={"author": "model", "parent": parent}) for step in steps]
    known = set(run.steps)
    for step in steps:
        catalog.check(step)
        if step.agent and step.risk == "read" and run.spec.has_turns and run.spec.mode == "agent":
            step.retries = 1  # a passing fault is not worth a turn
        if step.id in known or not known.issuperset(step.after):
            raise InputError(f"The model's step '{step.id}' repeats an id or waits for a later step.")
        known.add(step.id)
    return steps


def thought(phase: Phase, step_id: str | None, value: Any, error: str | None, usage: Usage) -> e.Thought:
    event = e.Thought(phase, usage, failed=error is not None, step_id=step_id, message=error or "")
    if error is None and phase == "judge":
        event.output, event.message = value.met, value.reason
    elif error is None and phase == "compose":
        event.output = value
    elif error is None and phase in ("plan", "answer"):
        event.turn = value
    return event


def outcome(run: Run, phase: Phase, step_id: str | None, value: Any, catalog: Catalog) -> Iterator[e.Event]:
    """Of a repair. `turns.Request` has those of a request's turns."""
    if phase == "patch" and step_id:
        yield from repair.patch(run, run.steps[step_id], value)
    elif phase == "replan":
        yield from repair.replan(run, value, catalog)


def failure(run: Run, phase: Phase, error: str) -> str:
    if phase in ("patch", "replan"):
        return f"{repair.failure(run)}\nThe model could not {phase} it: {error}"
    if phase == "answer":
        request = turns.Request(run)
        standing = request.standing()
        return "\n".join([*([turns.failure(standing)] if standing else []), error, request.done()])
    return error
