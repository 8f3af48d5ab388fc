"""Steps that wait for a person, and the person's answers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.protocol import events as e
from switchboard.common.protocol.commands import Answer, Approve, Reject, digest
from switchboard.common.protocol.messages import RISKS, Preview, Risk
from switchboard.common.protocol.views import WaitKind
from switchboard.common.text import clip
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run import copies, inputs, policy
from switchboard.router.run.edits import edited
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState, Wait

Verdict = e.Approved | e.Rejected | e.Replied

OUTDATED = "What this step touches changed after it was approved, so it did nothing."
_NAMES_CHARS = 200
_DIFF_CHARS = 100_000


@dataclass
class Current:
    """What the steps of an approval would change at the time of that approval. None where no agent says."""

    previews: dict[int, Preview | None] = field(default_factory=dict)  # by the `seq` of their wait
    edited: Preview | None = None  # with the person's input


def waiting(run: Run, state: StepState, kind: WaitKind, message: str, catalog: Catalog) -> e.Waiting:
    event = e.Waiting(state.step.id, state.input, message, kind, state.risk)
    if kind == "question":
        event.input = {"question": message}
    elif state.step.remember:
        event.input = {"remember": state.step.remember}
    elif state.step.pipeline is not None:
        event.input = inputs.params_of(run, state)
    elif state.step.agent:
        with suppress(InputError):  # the agent of a lost step may be gone, and the person must still decide
            resolved = inputs.resolve(run, state, catalog)
            event.input = event.template = resolved.shown
            event.risk = resolved.capability.risk
    return event


def agents_request(state: StepState, ref: str, request: dict[str, Any]) -> e.Waiting:
    """Its risk is what a crash must assume from here on."""
    kind: WaitKind = "approval" if request.get("risk") else "question"
    risk = max(state.risk, _stated_risk(request), key=RISKS.index)
    return e.Waiting(state.step.id, state.input, str(request.get("question", "")), kind, risk, ref=ref)


def is_granted(run: Run, state: StepState, request: dict[str, Any]) -> bool:
    if request.get("risk") == "write" and copies.may_apply(run.spec, state):
        return True
    return bool(request.get("risk")) and policy.grants(run.spec, state.step, _stated_risk(request))


def version(run: Run, wait: Wait, preview: Preview | None) -> str:
    """Names what a person sees. A step gets another input, or another attempt, only with another wait."""
    return _version(run, wait, preview.state if preview else wait.shown)


def edit_version(run: Run, wait: Wait, preview: Preview | None) -> str:
    """Names the change of a person's own input, which stands in for the step's."""
    return _version(run, wait, f"edited {preview.state if preview else None}")


def changed(run: Run, command: Approve, current: Current) -> list[tuple[StepState, Preview | None]]:
    """The steps of an approval that are not as they were shown."""
    found = []
    for state in addressed(run, command, current):
        assert state.wait
        preview = current.previews.get(state.wait.seq)
        if command.input is not None and command.version == edit_version(run, state.wait, current.edited):
            continue
        if not _is_as_shown(run, state.wait, command, preview):
            found.append((state, preview))
    return found


def refusal(steps: list[tuple[StepState, Preview | None]]) -> InputError:
    names = clip(", ".join(f"'{state.step.id}'" for state, _ in steps), _NAMES_CHARS)
    diffs = "".join(preview.diff or "" for _, preview in steps if preview)
    if len(diffs) > _DIFF_CHARS:
        diffs = f"{diffs[:_DIFF_CHARS]}\n[`switchboard show` has the rest]"
    message = (
        f"Not approved: the change of {names} is no longer what was shown. Look at it, and approve again."
    )
    return InputError(f"{message}\n\n{diffs}".rstrip(), status=409)


def answers(
    run: Run, command: Approve | Reject | Answer, catalog: Catalog, current: Current
) -> Iterator[tuple[StepState, Wait, Verdict]]:
    """Each step that a command answers. One may end with a step before it, so they come one at a time."""
    states = addressed(run, command, current)
    verdicts = {state: _verdict(run, state, command, catalog, current) for state in states}
    if isinstance(command, Approve) and command.allow_agent:
        allowed = {state.leave for state in states}
        for state in run.waiting.values():
            if state.wait and state not in verdicts and _is_covered(state, allowed):
                verdicts[state] = e.Approved(state.step.id, state=state.wait.shown)
    for state, verdict in verdicts.items():
        if state.wait:
            if isinstance(command, Approve) and isinstance(verdict, e.Approved):
                verdict.allow_agent = command.allow_agent and state.leave not in run.spec.allow
            yield state, state.wait, verdict


def addressed(
    run: Run, command: Approve | Reject | Answer, current: Current | None = None
) -> list[StepState]:
    """Without the steps that began to wait while the others' previews were made."""
    states = _fitting(run, command)
    if current and current.previews:
        states = [state for state in states if state.wait and state.wait.seq in current.previews]
    if not states:
        raise InputError(f"No step of run {run.id} waits for `{command.command}`.", status=409)
    if command.seq is not None and any(state.wait and state.wait.seq != command.seq for state in states):
        raise InputError("What waits now is not what you saw. Look at it again.", status=409)
    if isinstance(command, Approve) and len(states) > 1:
        if command.input is not None:
            raise InputError("Several steps wait. Name the one whose input to replace.", status=409)
        if command.version is not None:
            raise InputError("Several steps wait. Name the one whose version this is.", status=409)
    return states


def _version(run: Run, wait: Wait, state: str | None) -> str:
    return digest(f"{run.id} {wait.seq} {state}")


def _is_as_shown(run: Run, wait: Wait, command: Approve, preview: Preview | None) -> bool:
    if command.id in wait.refused:  # sent again, by a client that has not yet heard the refusal
        return False
    states = [preview.state, *preview.earlier] if preview else [wait.shown]
    if command.version is not None:
        return any(command.version == _version(run, wait, state) for state in states)
    return wait.shown is None or wait.shown in states


def _verdict(
    run: Run, state: StepState, command: Approve | Reject | Answer, catalog: Catalog, current: Current
) -> Verdict:
    id = state.step.id
    if isinstance(command, Approve):
        return _approval(run, state, command, catalog, current)
    if isinstance(command, Answer):
        return e.Replied(id, command.text)
    if command.reason.strip():
        return e.Rejected(id, f"Rejected: {command.reason}", "rejected")
    return e.Rejected(id, "Rejected by a person.", "declined")


def _approval(run: Run, state: StepState, command: Approve, catalog: Catalog, current: Current) -> e.Approved:
    assert state.wait
    if edit := edited(run, state, command.input, catalog):
        shown = current.edited.state if current.edited else None
        input = inputs.resolve(run, edit, catalog).shown
        return e.Approved(state.step.id, step=edit.step, input=input, state=shown)
    preview = current.previews.get(state.wait.seq)
    return e.Approved(state.step.id, state=preview.state if preview else state.wait.shown)


def _stated_risk(request: dict[str, Any]) -> Risk:
    """One that is not known counts as the worst."""
    stated = request.get("risk") or "read"
    return next((risk for risk in RISKS if risk == stated), RISKS[-1])


def _is_covered(state: StepState, allowed: set[str]) -> bool:
    """Whether a step waits only because its agent is not allowed."""
    wait = state.wait
    if state.current_copy:
        return state.risk == "write" and not allowed.isdisjoint((state.leave, state.step.agent))
    if wait is None or wait.kind != "approval" or wait.ref or state.step.approve:
        return False
    return state.step.agent in allowed


def _fitting(run: Run, command: Approve | Reject | Answer) -> list[StepState]:
    kinds = {"approve": ("approval", "unknown"), "reply": ("question",)}.get(command.command)
    fitting = [s for s in run.waiting.values() if s.wait and (kinds is None or s.wait.kind in kinds)]
    if command.step is None:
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
