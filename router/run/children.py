"""What a running step adds to its run: child steps, live output and the streamed answer."""

from typing import Any

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.protocol.plan import Step
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.step_state import OPEN, StepState


def call(run: Scheduler, parent: StepState, ref: str, request: dict[str, Any]) -> None:
    """A child's id comes from the request, so a request that is sent again finds the same child."""
    if known := run.steps.get(name := f"{parent.step.id}.{ref}"):
        if known.status not in OPEN:
            run.answer_call(parent, known)
        return
    if name.count(".") > limits.CALL_DEPTH + (parent.item is not None):
        raise InputError(f"Delegation is past the limit of {limits.CALL_DEPTH} levels. Do the work yourself.")
    if run.stopping:
        raise InputError(run.stopping[1])
    run.make_room(1)
    given = {field: request[field] for field in ("agent", "input", "prompt") if field in request}
    step = Step(**given, id=name, author="model", parent=parent.step.id, literal=True)
    step.agent = run.ports.catalog.agent(step.agent).id
    step.risk = run.ports.catalog.select(step.agent, step.input).risk
    run.emit("planned", steps=[step])


def stream(run: Scheduler, state: StepState, text: str) -> None:
    """A step's text is the answer's if the step was the plan's last when it began to stream."""
    attempt = run.streams.get(state)
    if attempt is None:
        answer = run.spec.answer
        is_last = answer == f"{{{{step:{state.step.id}.result}}}}" if answer else state is run.plan[-1]
        attempt = run.streams[state] = -1 if run.complete and is_last else 0
    if attempt == 0:
        return run.emit("progress", state, output=text)
    run.streams[state] = state.attempts
    run.emit("answer", output=text, restart=attempt != state.attempts and bool(run.draft))
