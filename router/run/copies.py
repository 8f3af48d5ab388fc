"""Which steps work on a copy of the workspace.

Such a step starts unasked, as a `read`, and its agent asks before it applies what changed.
"""

from switchboard.common.protocol.plan import RunSpec
from switchboard.router.run.inputs import Resolved
from switchboard.router.run.step_state import StepState

OUTSIDE = "It asks to run outside the sandbox."
NO_SANDBOX = "No sandbox could be had for it."


def number(state: StepState, resolved: Resolved, is_allowed: bool) -> int:
    """Of the copy for a step's next attempt, or 0. One that takes over from a lost attempt gets the same."""
    if state.copy and state.resets[-1:] == ("lost",):
        return state.copy
    if is_allowed or resolved.capability.action.on_copy_unless is None or why_not(state, resolved):
        return 0
    return state.attempts + 1


def why_not(state: StepState, resolved: Resolved) -> str:
    """Why a step whose action can work on a copy does not."""
    if state.resets[-1:] == ("outside",):
        return NO_SANDBOX
    exits = resolved.capability.action.on_copy_unless or ()
    return OUTSIDE if any(resolved.shown.get(name) for name in exits) else ""


def may_apply(spec: RunSpec, state: StepState) -> bool:
    """Whether a person has allowed the step's agent from a diff."""
    return bool(state.copy) and state.leave in spec.allow
