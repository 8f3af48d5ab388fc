"""Steps that wait for a person, and the person's answers."""

from dataclasses import replace
from typing import Any

from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.protocol.commands import Answer, Approve, Reject
from switchboard.common.protocol.messages import RISKS
from switchboard.router.plan.templates import references
from switchboard.router.run import inputs, policy
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.scope import Scope
from switchboard.router.run.step_state import StepState


def ask(run: Scheduler, state: StepState, ref: str, request: dict[str, Any]) -> None:
    """A running agent's question or, with a `risk`, its request for approval."""
    stated = request.get("risk")
    risk = next((each for each in RISKS if each == (stated or "read")), RISKS[-1])
    allowed = policy.grants(run.spec, state.step, risk)
    highest = max(state.risk, risk, key=RISKS.index)  # what a crash must assume from here on
    if (stated and allowed) or ref in state.replies:
        if highest != state.risk:
            run.emit("approved", state, risk=highest)
        run.ports.reply(run, state, ref, *state.replies.get(ref, (None, None)))
    elif state.wait is None:
        kind, message = "approval" if stated else "question", str(request.get("question", ""))
        run.emit("waiting", state, state.input, message=message, kind=kind, risk=highest, ref=ref)
    elif state.wait.ref != ref:
        run.asks.setdefault(state, {})[ref] = request


def answer(run: Scheduler, command: Approve | Reject | Answer) -> None:
    states = _addressed(run, command)
    if isinstance(command, Approve) and command.input is not None:
        if len(states) > 1:
            raise InputError("Several steps wait. Name the one whose input to replace.", status=409)
        edit = _edited(run, states[0], command.input)
    else:
        edit = {}
    if isinstance(command, Approve) and command.allow_agent:
        agents = {state.step.agent for state in states}
        states = [*dict.fromkeys([*states, *(s for s in run.waiting.values() if _is_covered(s, agents))])]
    for state in states:
        if (wait := state.wait) is None:
            continue  # it ended with a step answered before it
        error, cause = None, ""
        if isinstance(command, Approve):
            adds = command.allow_agent and state.step.agent not in run.spec.allow
            run.emit("approved", state, allow_agent=adds, **edit)
            edit = {}
        elif isinstance(command, Answer):
            run.emit("replied", state, output=command.text)
        else:
            error = f"Rejected: {command.reason}" if command.reason.strip() else "Rejected by a person."
            cause = "rejected" if command.reason.strip() else "declined"
            run.emit("rejected", state, message=error, cause=cause)
        if wait.ref:
            _resume(run, state, wait.ref)
        elif isinstance(command, Answer):
            run.end(state, command.text)
        elif isinstance(command, Reject):
            run.end(state, error=error, cause="unknown" if wait.kind == "unknown" else cause)


def _is_covered(state: StepState, agents: set[str]) -> bool:
    policy_wait = (
        state.wait and state.wait.kind == "approval" and not state.wait.ref and not state.step.approve
    )
    return bool(policy_wait) and state.step.agent in agents


def _resume(run: Scheduler, state: StepState, ref: str) -> None:
    if not run.ports.reply(run, state, ref, *state.replies[ref]):
        return run.lost(state, f"{state.step.agent} restarted while the step waited")
    for next_ref, request in run.asks.pop(state, {}).items():
        ask(run, state, next_ref, request)


def _addressed(run: Scheduler, command: Approve | Reject | Answer) -> list[StepState]:
    kinds = {"approve": ("approval", "unknown"), "reply": ("question",)}.get(command.command)
    fitting = [s for s in run.waiting.values() if s.wait and (kinds is None or s.wait.kind in kinds)]
    if command.step is None:
        if not fitting:
            raise InputError(f"No step of run {run.id} waits for `{command.command}`.", status=409)
        return fitting
    if (state := run.steps.get(command.step)) is None:
        raise InputError(
            f"The run has no step '{command.step}'. {did_you_mean(command.step, run.steps)}", status=404
        )
    if state not in fitting:
        waits = "a reply" if state.wait and state.wait.kind == "question" else "approval"
        now = f"waits for {waits}" if state.wait else f"does not wait: it is {state.status}"
        raise InputError(f"Step '{command.step}' {now}.", status=409)
    return [state]


def _edited(run: Scheduler, state: StepState, input: dict[str, Any]) -> dict[str, Any]:
    """The step with a person's input in place of its own, if that input resolves."""
    if state.wait is None or state.wait.template is None:
        raise InputError(f"Step '{state.step.id}' has no input that can still be changed.", status=409)
    literal = state.step.literal or state.composed is not None
    used = [] if literal else [reference for reference, _ in references(input)]
    visible = {ancestor.step.id for ancestor in Scope(run, state).ancestors()}
    for reference in (each for each in used if each.kind == "step" and each.name not in visible):
        raise InputError(f"{reference.text}: the step can only refer to steps that it waits for.")
    prompt = state.step.prompt if any(reference.kind == "prompt" for reference in used) else None
    step = state.step.model_copy(
        update={"input": input, "prompt": prompt, "compose": None, "literal": literal}
    )
    resolved = inputs.resolve(run, replace(state, step=step, composed=None), run.ports.catalog)
    return {"input": resolved.shown, "step": step}
