"""The Chat Completions API, less whatever parts of it a server turns out to refuse."""

import json
from collections.abc import AsyncIterator
from typing import Any

from switchboard.common.llm.endpoint import Endpoint
from switchboard.common.llm.exchange import Ending, OnText, Refused, Request, ToolCall
from switchboard.common.llm.tools import instructed, new_call
from switchboard.common.protocol.messages import Usage
from switchboard.common.text import as_text

_OPTIONAL = ("max_tokens", "temperature", "stream_options")
_FORMATS = ("json_schema", "json_object")
_SCHEMA_CHARS = 2000  # a longer schema is one that the prompt already explains


class Completions:
    def __init__(self, endpoint: Endpoint, model: str, context: int, parameters: int | None) -> None:
        self.endpoint = endpoint
        self.model = model
        self.context = context
        self.parameters = parameters
        self.tools = True
        self.refused: set[str] = set()
        self.for_prose: dict[str, Any] = {}  # further fields, for calls with no schema or tools

    async def stream(self, request: Request, on_text: OnText) -> Ending:
        refused = set(self.refused)
        while True:
            body = self.body(request, refused)
            try:
                ending = await self.read(body, request.phase, on_text)
            except Refused as error:
                named = (name for name in _OPTIONAL if name in body and name in error.reason)
                # Servers word a refused format in too many ways to recognise.
                if not (blamed := next(named, None) or body.get("response_format", {}).get("type")):
                    raise
                refused.add(blamed)
            else:
                self.refused |= refused
                return ending

    def body(self, request: Request, refused: set[str]) -> dict[str, Any]:
        limit = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
        body: dict[str, Any] = {
            "model": self.model,
            "messages": request.messages,
            "stream": True,
            "stream_options": {"include_usage": True},
            "tools": request.tools or None,
            "temperature": request.temperature,
            limit: request.max_tokens,
        }
        if request.schema is None and not request.tools:
            body |= self.for_prose
        if request.schema is not None:
            kind = next((kind for kind in _FORMATS if kind not in refused), None)
            body["response_format"] = {"type": kind} if kind else None
            if kind == "json_schema":
                body["response_format"][kind] = {"name": request.phase or "reply", "schema": request.schema}
            else:
                schema = as_text(request.schema)
                shape = f" It must fit this schema: {schema}" if len(schema) <= _SCHEMA_CHARS else ""
                body["messages"] = instructed(request.messages, f"Reply with JSON only.{shape}")
        return {name: value for name, value in body.items() if value is not None and name not in refused}

    async def read(self, body: dict[str, Any], phase: str, on_text: OnText) -> Ending:
        ending, ended = Ending(), False
        calls: dict[object, ToolCall] = {}
        async with self.endpoint.post("/chat/completions", body, phase) as stream:
            async for chunk in self.chunks(stream):
                if usage := chunk.get("usage"):
                    counts = {name: usage.get(name) or 0 for name in ("prompt_tokens", "completion_tokens")}
                    ending.usage = Usage(**counts)
                for choice in chunk.get("choices") or []:
                    delta = choice.get("delta") or choice.get("message") or {}
                    if text := delta.get("content") or delta.get("refusal"):
                        on_text(as_text(text))
                    for part in delta.get("tool_calls") or []:
                        _extend(calls, part)
                    ended = ended or bool(choice.get("finish_reason")) or "message" in choice
                    ending.truncated = ending.truncated or choice.get("finish_reason") == "length"
            # Some servers give no finish reason, and mark the end only by the way they close the stream.
            if not (ended or ending.usage or "content-length" in stream.response.headers or _chunked(stream)):
                raise self.endpoint.broken("the connection closed")
        ending.tool_calls = list(calls.values())
        for call in ending.tool_calls:
            call.arguments = call.arguments or "{}"
        return ending

    async def chunks(self, stream: Any) -> AsyncIterator[dict[str, Any]]:
        try:
            if "event-stream" in stream.response.headers.get("content-type", ""):
                async for chunk in stream:
                    yield dict(chunk)
            elif "choices" in (whole := json.loads(await stream.response.aread())):  # it cannot stream
                yield dict(whole)
            else:
                raise self.endpoint.foreign()
        except (ValueError, TypeError):
            raise self.endpoint.foreign() from None


def _chunked(stream: Any) -> bool:
    return bool(stream.response.headers.get("transfer-encoding") == "chunked")


def _extend(calls: dict[object, ToolCall], part: dict[str, Any]) -> None:
    function = part.get("function") or {}
    key = part.get("index", part.get("id") or next(reversed(calls), None))
    call = calls.setdefault(key, ToolCall(part.get("id") or new_call("", None).id, "", ""))
    call.name = function.get("name") or call.name
    call.arguments += as_text(function.get("arguments"))
