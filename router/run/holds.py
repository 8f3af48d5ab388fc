"""Which steps a failure or a stop holds back."""

from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState


def may_start(run: Run, state: StepState) -> bool:
    if not state.is_ready or run.spec.plan_only or run.stops(state):
        return False
    # An agent's step may wait while its calls go on. Any other parent that waits has yet to be approved.
    if state.parent and state.parent.status != "running" and not (state.is_call and state.parent.wait):
        return False
    return not _is_halted(run, state)


def is_busy(run: Run, state: StepState) -> bool:
    """Whether something is still to come of a step, if only a person's answer."""
    if state.status == "pending":
        return state.step.id in run.thinking or may_start(run, state)
    if state.status == "waiting":
        return bool(state.attempts) or may_start(run, state)
    if state.status != "running":
        return False
    if state.frame.is_troubled:  # it will wind down by itself
        return True
    if state.open and (state.step.for_each is not None or state.step.pipeline is not None):
        return any(is_busy(run, child) for child in state.children)
    return True


def _is_halted(run: Run, state: StepState) -> bool:
    """Whether a pipeline around the step has failed fast."""
    while not state.step.always:
        if state.parent is None:
            return run.halted
        if state.caller:
            if state.caller.frame.halted:
                return True
        elif not state.item:  # a running step needs it to finish
            return False
        state = state.parent
    return False
