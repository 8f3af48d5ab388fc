"""A model that says what a test tells it to. All else of the model client is the real one."""

from collections import deque
from typing import Any

from pydantic_core import to_json

from switchboard.common.config.settings import ModelSettings
from switchboard.common.errors import ModelError
from switchboard.common.llm import LLM, Completion
from switchboard.common.llm.exchange import Backend, Ending, OnText, Request
from switchboard.common.text import one_line

_CONTEXT_TOKENS = 128_000


class ScriptedLLM(LLM):
    def __init__(self, replies: deque[Any], model: str) -> None:
        super().__init__(ModelSettings(url="http://scripted.invalid", model=model or "scripted", retries=0))
        self._script = _Script(replies, self.settings.model)

    async def _backend(self, settings: ModelSettings) -> Backend:
        return self._script


class _Script(Backend):
    def __init__(self, replies: deque[Any], model: str) -> None:
        super().__init__("scripted", model, _CONTEXT_TOKENS)
        self.is_free = True
        self._replies = replies

    async def stream(self, request: Request, on_text: OnText, ending: Ending) -> None:
        if not self._replies:
            asked = one_line(request.messages[-1]["content"]) if request.messages else ""
            raise ModelError(f"`replies` has none left for the model. It was asked: {asked}", retryable=False)
        reply = self._replies.popleft()
        if callable(reply):
            reply = reply(request.messages)
        if isinstance(reply, Exception):
            raise reply
        if not isinstance(reply, Completion):
            reply = Completion(reply if isinstance(reply, str) else to_json(reply).decode())
        ending.tool_calls, ending.truncated = list(reply.tool_calls), reply.truncated
        on_text(reply.text)
