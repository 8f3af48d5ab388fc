"""Asks agents what their steps would change: to announce a wait, to show it, and to check an approval."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from pydantic import ValidationError

from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.protocol.commands import Approve, Reply, ShowChange
from switchboard.common.protocol.messages import FlowMessage, Preview
from switchboard.common.protocol.views import Diff
from switchboard.common.sdk.previews import UNSHOWN
from switchboard.router.dispatch.dispatcher import Dispatcher
from switchboard.router.node.replies import Replies
from switchboard.router.run import approvals, edits, inputs
from switchboard.router.run.ports import Ports
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

_PATIENCE_SECONDS = 20

Taker = Callable[[Preview | None, InputError | None], None]


class _Asked(NamedTuple):
    agent: str
    deadline: float
    send: Callable[[], None]
    then: Taker


class Previews:
    def __init__(self, dispatcher: Dispatcher, replies: Replies) -> None:
        self._dispatcher = dispatcher
        self._replies = replies
        self._asked: dict[str, _Asked] = {}  # by ref

    def ask(self, run: Run, state: StepState, ports: Ports, then: Callable[[Preview | None], None]) -> None:
        self._ask(run, state, ports, lambda preview, _problem: then(preview))

    def show(self, command: ShowChange, run: Run, ports: Ports, scheduler: Scheduler | None) -> None:
        """Answers a client with a step's diff, and the version that an approval can name."""
        step_id = command.step
        if (state := run.steps.get(step_id)) is None:
            raise InputError(
                f"The run has no step '{step_id}'. {did_you_mean(step_id, run.steps)}", status=404
            )
        if (wait := state.wait) is None:
            return self._replies.say(Reply(id=command.id, result=Diff(diff=None, version=None)))
        edit = edits.edited(run, state, command.input, self._dispatcher.catalog)
        version = approvals.edit_version if edit else approvals.version

        def answer(preview: Preview | None, problem: InputError | None) -> None:
            if problem:
                return self._replies.refuse(command.id, problem)
            if scheduler and preview and state.wait is wait and not edit:
                scheduler.note_shown(state, preview)
            diff = Diff(diff=preview.diff if preview else None, version=version(run, wait, preview))
            self._replies.say(Reply(id=command.id, result=diff))

        self._ask(run, edit or state, ports, answer)

    def check(
        self, run: Run, command: Approve, ports: Ports, then: Callable[[approvals.Current], None]
    ) -> None:
        """Finds what the steps of an approval would change now."""
        states = approvals.addressed(run, command)
        waits = {state.wait.seq: state for state in states if state.wait}
        current = approvals.Current()

        def take(seq: int, preview: Preview | None) -> None:
            current.previews[seq] = preview
            if len(current.previews) == len(waits):
                then(current)

        def ask_as_shown(edited: Preview | None) -> None:
            current.edited = edited
            for seq, state in waits.items():
                self.ask(run, state, ports, partial(take, seq))

        # The edit goes first. If its file changes between the two previews, the second one tells.
        if edit := edits.edited(run, states[0], command.input, self._dispatcher.catalog):
            self.ask(run, edit, ports, ask_as_shown)
        else:
            ask_as_shown(None)

    def take(self, message: FlowMessage) -> None:
        if (asked := self._asked.pop(message.ref, None)) is None:
            return
        try:
            preview = Preview.model_validate(message.result or {})
            why = f"failed: {message.error}" if message.error else ""
        except ValidationError:
            why = "is not a diff."
        if why:
            problem = InputError(f"{asked.agent}'s preview {why}", status=502)
            asked.then(UNSHOWN.model_copy(update={"diff": f"{problem}\n"}), problem)
        else:
            asked.then(preview, None)

    def ask_again(self, agent: str) -> None:
        """For an agent that registers: it may have been down when it was asked."""
        for asked in self._asked.values():
            if asked.agent == agent:
                asked.send()

    def heed_deadlines(self) -> None:
        for ref, asked in list(self._asked.items()):
            if asked.deadline < time.monotonic():
                del self._asked[ref]
                why = f"{asked.agent} gave no preview within {_PATIENCE_SECONDS} s."
                asked.then(None, InputError(why, status=504))

    def _ask(self, run: Run, state: StepState, ports: Ports, then: Taker) -> None:
        with suppress(InputError):  # the step has no agent, or that is unavailable
            resolved = inputs.resolve(run, state, self._dispatcher.catalog)
            agent = resolved.capability.agent
            if resolved.capability.action.previews:
                ref, key = secrets.token_hex(8), (run.id, state.step.id, state.attempts)
                told = inputs.surroundings(run, state, agent, ports)
                fields = {"ref": ref, "node_id": agent.id, "input": resolved.sent, **told}
                send = partial(self._dispatcher.tell, agent.id, key, "preview", **fields)
                self._asked[ref] = _Asked(agent.id, time.monotonic() + _PATIENCE_SECONDS, send, then)
                return send()
        then(None, None)
