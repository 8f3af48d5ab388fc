"""Asks a waiting step's agent what the step would change, and passes that on to the client."""

import time
from typing import NamedTuple

from pydantic import ValidationError

from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.protocol.commands import Reply
from switchboard.common.protocol.messages import FlowMessage, Preview
from switchboard.router.dispatch.dispatcher import Dispatcher
from switchboard.router.node.replies import Replies
from switchboard.router.run import inputs
from switchboard.router.run.ports import Ports
from switchboard.router.run.state import Run

_PATIENCE_SECONDS = 20


class _Asked(NamedTuple):
    agent: str
    deadline: float


class Previews:
    def __init__(self, dispatcher: Dispatcher, replies: Replies) -> None:
        self._dispatcher = dispatcher
        self._replies = replies
        self._asked: dict[str, _Asked] = {}  # by command

    def request(self, command: str, run: Run, step_id: str, ports: Ports) -> None:
        if (state := run.steps.get(step_id)) is None:
            raise InputError(
                f"The run has no step '{step_id}'. {did_you_mean(step_id, run.steps)}", status=404
            )
        try:
            resolved = inputs.resolve(run, state, self._dispatcher.catalog) if state.wait else None
        except InputError:  # it has no agent, or that is unavailable
            resolved = None
        if resolved is None or not resolved.capability.action.previews:
            return self._replies.say(Reply(id=command, result=Preview()))
        agent = resolved.capability.agent
        told = inputs.surroundings(run, state, agent, ports)
        fields = {"ref": command, "node_id": agent.id, "input": resolved.sent, **told}
        self._dispatcher.tell(agent.id, (run.id, step_id, state.attempts), "preview", **fields)
        self._asked[command] = _Asked(agent.id, time.monotonic() + _PATIENCE_SECONDS)

    def take(self, message: FlowMessage) -> None:
        if (asked := self._asked.pop(message.ref, None)) is None:
            return
        if message.error:
            return self._fail(message.ref, f"{asked.agent}'s preview failed: {message.error}")
        try:
            self._replies.say(Reply(id=message.ref, result=Preview.model_validate(message.result or {})))
        except ValidationError:
            self._fail(message.ref, f"{asked.agent}'s preview is not a diff.")

    def heed_deadlines(self) -> None:
        for command, asked in list(self._asked.items()):
            if asked.deadline < time.monotonic():
                del self._asked[command]
                self._fail(command, f"{asked.agent} gave no preview within {_PATIENCE_SECONDS} s.", 504)

    def _fail(self, command: str, why: str, status: int = 502) -> None:
        self._replies.refuse(command, InputError(why, status=status))
