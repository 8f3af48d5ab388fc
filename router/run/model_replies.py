"""Takes the outcome of the router's model calls into a run."""

from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.protocol.messages import Usage
from switchboard.common.protocol.plan import Step
from switchboard.router.planner.context import Outcome, Situation
from switchboard.router.run import repair, shared_state
from switchboard.router.run.scheduler import Scheduler


def situation(run: Scheduler) -> Situation:
    unmet = run.rounds[-1]["message"] if run.rounds and not run.broken else ""
    return Situation(
        spec=run.spec,
        catalog=run.ports.catalog,
        steps=[
            Outcome(s.step, "failed" if s.status == "pending" and s.error else s.status, s.result, s.error)
            for s in run.plan
        ],
        brief=shared_state.brief(shared_state.merge(run, run.plan)),
        preferences=run.ports.preferences("router"),
        shortfall=unmet if run.thinking.get(None) == "replan" else "",
        taken=frozenset(run.steps),
    )


def checked(run: Scheduler, steps: list[Step]) -> list[Step]:
    """A model's steps, held to the router's rules whatever the planner did."""
    run.make_room(len(steps))
    steps = [step.model_copy(update={"author": "model", "parent": None}) for step in steps]
    new: set[str] = set()
    for step in steps:
        run.ports.catalog.check(step)
        if (
            step.id in run.steps
            or step.id in new
            or any(n not in run.steps and n not in new for n in step.after)
        ):
            raise InputError(f"The model's step '{step.id}' repeats an id or waits for a later step.")
        new.add(step.id)
    return steps


def conclude(run: Scheduler, step_id: str | None, value: Any, error: str | None, usage: Usage) -> None:
    phase, state = run.thinking[step_id], run.steps.get(step_id or "")
    output, message = None, error
    if error is None and phase == "judge":
        output, message = value.met, value.reason
    elif error is None and phase == "compose":
        output = value
    run.emit(
        "thought", state, None, output, message or "", phase=phase, usage=usage, failed=error is not None
    )
    if error is not None:
        if state and phase == "compose":
            run.end(state, error=error)
        elif phase in ("patch", "replan"):
            run.stop("failed", f"{repair.failure(run)}\nThe model could not {phase} it: {error}")
        else:
            run.stop("failed", error)
    elif state and phase == "patch":
        repair.apply_patch(run, state, value)
    elif phase == "replan":
        repair.apply_replan(run, value)
    elif phase == "answer" or (phase == "plan" and value is not None and not run.steps):
        if run.spec.plan_only:
            run.stop("failed", f"This request needs no step, so there is no pipeline. The answer: {value}")
        else:
            run.finish("succeeded", value)
