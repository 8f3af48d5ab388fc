"""What follows from each reply of the router's model."""

from collections.abc import Iterator
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import Usage
from switchboard.common.protocol.plan import Step
from switchboard.common.protocol.views import Phase
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run import children, repair
from switchboard.router.run.state import Run


def checked(run: Run, steps: list[Step], catalog: Catalog) -> list[Step]:
    """A model's steps, held to the router's rules whatever the planner did."""
    children.check_room(run, len(steps))
    steps = [step.model_copy(update={"author": "model", "parent": None}) for step in steps]
    known = set(run.steps)
    for step in steps:
        catalog.check(step)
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
    return event


def outcome(run: Run, phase: Phase, step_id: str | None, value: Any, catalog: Catalog) -> Iterator[e.Event]:
    is_direct_reply = phase == "plan" and value is not None and not run.steps
    if phase == "patch" and step_id:
        yield from repair.patch(run, run.steps[step_id], value)
    elif phase == "replan":
        yield from repair.replan(run, value, catalog)
    elif is_direct_reply and run.spec.plan_only:
        yield e.Stopping(
            "failed", f"This request needs no step, so there is no pipeline. The answer: {value}"
        )
    elif is_direct_reply or phase == "answer":
        yield e.Finished("succeeded", value)


def failure(run: Run, phase: Phase, error: str) -> str:
    if phase in ("patch", "replan"):
        return f"{repair.failure(run)}\nThe model could not {phase} it: {error}"
    return error
