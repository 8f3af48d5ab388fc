"""Steps that wait for a person, and the person's answers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.protocol import events as e
from switchboard.common.protocol.commands import Answer, Approve, Reject
from switchboard.common.protocol.messages import RISKS, Risk
from switchboard.common.protocol.views import WaitKind
from switchboard.router.plan.catalog import Catalog
from switchboard.router.plan.templates import references
from switchboard.router.run import inputs, policy
from switchboard.router.run.scope import Scope
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState, Wait

Verdict = e.Approved | e.Rejected | e.Replied


def waiting(run: Run, state: StepState, kind: WaitKind, message: str, catalog: Catalog) -> e.Waiting:
    event = e.Waiting(state.step.id, state.input, message, kind, state.risk)
    if kind == "question":
        event.input = {"question": message}
    elif state.step.remember:
        event.input = {"remember": state.step.remember}
    elif state.step.agent:
        with suppress(InputError):  # the agent of a lost step may be gone, and the person must still decide
            resolved = inputs.resolve(run, state, catalog)
            event.input, event.template = resolved.shown, resolved.template
            event.risk = resolved.capability.risk
    return event


def agents_request(state: StepState, ref: str, request: dict[str, Any]) -> e.Waiting:
    """Its risk is what a crash must assume from here on."""
    kind: WaitKind = "approval" if request.get("risk") else "question"
    risk = max(state.risk, _stated_risk(request), key=RISKS.index)
    return e.Waiting(state.step.id, state.input, str(request.get("question", "")), kind, risk, ref=ref)


def is_granted(run: Run, state: StepState, request: dict[str, Any]) -> bool:
    return bool(request.get("risk")) and policy.grants(run.spec, state.step, _stated_risk(request))


def answers(
    run: Run, command: Approve | Reject | Answer, catalog: Catalog
) -> Iterator[tuple[StepState, Wait, Verdict]]:
    """Each step that a command answers. One may end with a step before it, so they come one at a time."""
    states = _addressed(run, command)
    edit = None
    if isinstance(command, Approve) and command.input is not None:
        if len(states) > 1:
            raise InputError("Several steps wait. Name the one whose input to replace.", status=409)
        edit = _edited(run, states[0], command.input, catalog)
    if isinstance(command, Approve) and command.allow_agent:
        agents = {state.step.agent for state in states}
        covered = [state for state in run.waiting.values() if _is_covered(state, agents)]
        states = list(dict.fromkeys(states + covered))
    for state in states:
        if state.wait:
            yield state, state.wait, _verdict(run, state, command, edit)


def _verdict(
    run: Run, state: StepState, command: Approve | Reject | Answer, edit: e.Approved | None
) -> Verdict:
    id = state.step.id
    if isinstance(command, Approve):
        approved = edit if edit and edit.step_id == id else e.Approved(id)
        approved.allow_agent = command.allow_agent and state.step.agent not in run.spec.allow
        return approved
    if isinstance(command, Answer):
        return e.Replied(id, command.text)
    if command.reason.strip():
        return e.Rejected(id, f"Rejected: {command.reason}", "rejected")
    return e.Rejected(id, "Rejected by a person.", "declined")


def _stated_risk(request: dict[str, Any]) -> Risk:
    """One that is not known counts as the worst."""
    stated = request.get("risk") or "read"
    return next((risk for risk in RISKS if risk == stated), RISKS[-1])


def _is_covered(state: StepState, agents: set[str]) -> bool:
    """Whether a step waits only because its agent is not allowed."""
    wait = state.wait
    if wait is None or wait.kind != "approval" or wait.ref or state.step.approve:
        return False
    return state.step.agent in agents


def _addressed(run: Run, command: Approve | Reject | Answer) -> list[StepState]:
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


def _edited(run: Run, state: StepState, input: dict[str, Any], catalog: Catalog) -> e.Approved:
    """The step with a person's input in place of its own, if that input resolves."""
    if state.wait is None or state.wait.template is None:
        raise InputError(f"Step '{state.step.id}' has no input that can still be changed.", status=409)
    literal = state.step.literal or state.composed is not None
    used = [] if literal else [reference for reference, _ in references(input)]
    visible = {ancestor.step.id for ancestor in Scope(run, state).ancestors()}
    if unseen := [each for each in used if each.kind == "step" and each.name not in visible]:
        raise InputError(f"{unseen[0].text}: the step can only refer to steps that it waits for.")
    prompt = state.step.prompt if any(reference.kind == "prompt" for reference in used) else None
    step = state.step.model_copy(
        update={"input": input, "prompt": prompt, "compose": None, "literal": literal}
    )
    resolved = inputs.resolve(run, replace(state, step=step, composed=None), catalog)
    return e.Approved(step.id, step=step, input=resolved.shown)
