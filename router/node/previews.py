"""Asks a waiting step's agent what the step would change, and passes that on to the client."""

import time
from typing import NamedTuple

from pydantic import ValidationError

from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.paths import workspace_path
from switchboard.common.protocol.commands import Reply
from switchboard.common.protocol.messages import FlowMessage, Preview, StepContext
from switchboard.router.dispatch.dispatcher import Dispatcher
from switchboard.router.node.replies import Replies
from switchboard.router.run import inputs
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

    def request(self, command: str, run: Run, step_id: str) -> None:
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
        spec, agent = run.spec, resolved.capability.agent.id
        context = StepContext(
            workspace=workspace_path(spec.workspace), umask=spec.umask, author=state.step.author
        )
        fields = {"ref": command, "node_id": agent, "input": resolved.sent, "context": context}
        self._dispatcher.tell(agent, (run.id, step_id, state.attempts), "preview", **fields)
        self._asked[command] = _Asked(agent, time.monotonic() + _PATIENCE_SECONDS)

    def take(self, message: FlowMessage) -> None:
        if self._asked.pop(message.ref, None) is None:
            return
        try:
            preview = Preview.model_validate(message.result or {})
        except ValidationError:
            preview = Preview()
        self._replies.say(Reply(id=message.ref, result=preview))

    def heed_deadlines(self) -> None:
        for command, asked in list(self._asked.items()):
            if asked.deadline < time.monotonic():
                del self._asked[command]
                silence = f"{asked.agent} did not describe the change within {_PATIENCE_SECONDS} s."
                self._replies.refuse(command, InputError(silence, status=504))
