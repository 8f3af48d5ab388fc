"""Ollama's own API. Its /v1 cannot set the context size, and cuts a longer prompt without a word."""

import json
from contextlib import suppress
from typing import Any

from switchboard.common.llm.endpoint import Endpoint
from switchboard.common.llm.exchange import Ending, Message, OnText, Request
from switchboard.common.llm.tokens import count_tokens
from switchboard.common.llm.tools import new_call
from switchboard.common.protocol.messages import Usage
from switchboard.common.text import as_text

_CONTEXT = 16_384  # Ollama reserves memory for all of it, and reloads the model when it changes


class Ollama:
    def __init__(self, endpoint: Endpoint, model: str, facts: dict[str, Any]) -> None:
        self.endpoint = endpoint
        self.model = model
        sizes = [size for name, size in facts["model_info"].items() if name.endswith(".context_length")]
        own = [line.split() for line in facts.get("parameters", "").splitlines()]
        wanted = endpoint.settings.context or next((int(p[1]) for p in own if p[:1] == ["num_ctx"]), _CONTEXT)
        self.context: int = min([wanted, *sizes])
        self.parameters: int | None = facts["model_info"].get("general.parameter_count")
        self.tools = "tools" in facts.get("capabilities", ["tools"])
        self.thinks = "thinking" in facts.get("capabilities", [])

    @classmethod
    async def find(cls, endpoint: Endpoint, model: str) -> "Ollama | None":
        if "version" not in await endpoint.probe(_api(endpoint, "version")):
            return None
        facts = await endpoint.probe(_api(endpoint, "show"), {"model": model})
        return cls(endpoint, model, facts) if isinstance(facts.get("model_info"), dict) else None

    async def stream(self, request: Request, on_text: OnText) -> Ending:
        # Older versions ignore `truncate`. The estimate errs high, so it gets some room.
        size = sum(count_tokens(as_text(message.get("content"))) for message in request.messages)
        if size > self.context * 1.25:
            raise self.endpoint.fatal(
                f"The prompt has about {size:,} tokens, and {self.model} is set to take {self.context:,}. "
                "Raise `context` under [llm] in config.toml, or give it less."
            )
        options = {
            "num_ctx": self.context,
            "num_predict": request.max_tokens or self.context,
            "temperature": request.temperature,
        }
        body = {
            "model": self.model,
            "messages": _native(request.messages),
            "tools": request.tools,
            "format": request.schema,
            # Thinking breaks constrained JSON, and can use up a limit before the answer starts.
            "think": False if self.thinks and (request.schema or request.max_tokens) else None,
            "truncate": False,
            "shift": False,
            "options": {name: value for name, value in options.items() if value is not None},
        }
        body = {name: value for name, value in body.items() if value is not None}
        ending = Ending()
        async with self.endpoint.post(_api(self.endpoint, "chat"), body, request.phase) as stream:
            async for line in stream.response.aiter_lines():
                try:
                    chunk = json.loads(line or "{}")
                except ValueError:
                    raise self.endpoint.foreign() from None
                if "error" in chunk:
                    raise self.endpoint.broken(chunk["error"])
                message = chunk.get("message", {})
                on_text(message.get("content", ""))
                for call in message.get("tool_calls") or []:
                    ending.tool_calls.append(
                        new_call(call["function"]["name"], call["function"]["arguments"])
                    )
                if chunk.get("done"):
                    ending.truncated = chunk.get("done_reason") == "length"
                    read, written = chunk.get("prompt_eval_count", 0), chunk.get("eval_count", 0)
                    ending.usage = Usage(prompt_tokens=read, completion_tokens=written)
        if ending.usage is None:
            raise self.endpoint.broken("the connection closed")
        return ending


def _api(endpoint: Endpoint, name: str) -> str:
    return f"{endpoint.url.removesuffix('/v1')}/api/{name}"


def _native(messages: list[Message]) -> list[Message]:
    """Ollama takes a call's arguments as an object, and a result by its tool's name."""
    names, native = {}, []
    for message in messages:
        calls = []
        for call in message.get("tool_calls") or []:
            names[call.get("id")], arguments = call["function"]["name"], {}
            with suppress(ValueError, TypeError):
                arguments = dict(json.loads(call["function"]["arguments"]))
            calls.append({"function": {"name": call["function"]["name"], "arguments": arguments}})
        more = {"tool_calls": calls, "tool_name": names.get(message.get("tool_call_id", ""))}
        text = {"role": message["role"], "content": as_text(message.get("content"))}
        native.append(text | {name: value for name, value in more.items() if value})
    return native
