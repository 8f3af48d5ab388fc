"""Ollama's own API. Its /v1 cannot set the context size, and cuts a longer prompt without a word."""

import base64
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import httpx2

from switchboard.common.llm.endpoint import Endpoint
from switchboard.common.llm.exchange import Backend, Ending, Message, OnText, Request
from switchboard.common.llm.pictures import tokens_in
from switchboard.common.llm.tools import asking_for_json, new_call
from switchboard.common.text import as_text

_CONTEXT = 16_384  # Ollama reserves memory for all of it, and reloads the model when it changes
# gpt-oss takes only these three levels, and cannot stop thinking.
_LEVELS = {False: "low", "minimal": "low", True: "medium", "xhigh": "high", "max": "high"}


class Ollama(Backend):
    def __init__(self, endpoint: Endpoint, model: str, facts: dict[str, Any]) -> None:
        info, settings = facts["model_info"], endpoint.settings
        self.endpoint = endpoint
        self.is_cloud = (
            bool(facts.get("remote_host")) or model.endswith("cloud") or endpoint.host == "ollama.com"
        )
        sizes = [size for name, size in info.items() if name.endswith(".context_length")]
        own = [line.split() for line in facts.get("parameters", "").splitlines()]
        usual = max(sizes) if self.is_cloud and sizes else _CONTEXT
        wanted = settings.context or next((int(p[1]) for p in own if p[:1] == ["num_ctx"]), usual)
        super().__init__("ollama", model, min([wanted, *sizes]), info.get("general.parameter_count"))
        self.is_free = not self.is_cloud
        if "tools" not in facts.get("capabilities", ["tools"]):
            self.refused.add("tools")
        self.sees = "vision" in facts.get("capabilities", ["vision"])
        self.think: bool | str | None = None
        if settings.reasoning is not None and "thinking" in facts.get("capabilities", []):
            has_levels = info.get("general.architecture") in ("gptoss", "gpt-oss") or "gpt-oss" in model
            level = _LEVELS.get(settings.reasoning, settings.reasoning)
            self.think = level if has_levels else bool(settings.reasoning)

    @classmethod
    async def find(cls, endpoint: Endpoint, model: str) -> "Ollama | None":
        endpoint.is_ollama = "version" in await endpoint.probe(_api(endpoint, "version"))
        facts = await endpoint.probe(_api(endpoint, "show"), {"model": model}) if endpoint.is_ollama else {}
        return cls(endpoint, model, facts) if isinstance(facts.get("model_info"), dict) else None

    async def stream(self, request: Request, on_text: OnText, ending: Ending) -> None:
        headers = self.endpoint.credentials() | (
            {"X-Switchboard-Phase": request.phase} if request.phase else {}
        )
        url, body = _api(self.endpoint, "chat"), self._body(request)
        try:
            async with self.endpoint.client.stream("POST", url, json=body, headers=headers) as response:
                if response.is_success:
                    return await self._read(response, on_text, ending)
                said: Any = (await response.aread()).decode(errors="replace")
        except httpx2.HTTPError as error:
            raise self.endpoint.lost(error) from None
        with suppress(ValueError):
            said = json.loads(said)
        wait = response.headers.get("retry-after", "")
        raise self.endpoint.failure(
            response.status_code, said, self.model, int(wait) if wait.isdecimal() else None
        )

    def _body(self, request: Request) -> dict[str, Any]:
        # Older versions ignore `truncate`. The estimate errs high, so it gets some room.
        size = sum(map(tokens_in, request.messages))
        if size > self.context * 1.25:
            raise self.endpoint.fatal(
                f"The prompt has about {size:,} tokens, and {self.model} is set to take {self.context:,}. "
                "Raise `context` under [llm] in config.toml, or give it less."
            )
        options = {
            "num_ctx": self.context,
            "num_predict": request.max_tokens or (None if self.is_cloud else self.context),
            "temperature": request.temperature,
        }
        ignores_format = self.is_cloud and request.schema is not None
        body = {
            "model": self.model,
            "messages": _native(asking_for_json(request) if ignores_format else request.messages),
            "tools": request.tools,
            "format": request.schema,
            "think": self.think,
            "truncate": False,
            "shift": False,
            "options": {name: value for name, value in options.items() if value is not None},
        }
        return {name: value for name, value in body.items() if value is not None}

    async def _read(self, response: httpx2.Response, on_text: OnText, ending: Ending) -> None:
        async for line in _lines(response):
            try:
                chunk = json.loads(line.strip() or "{}")
            except ValueError:
                raise self.endpoint.foreign() from None
            if "error" in chunk:
                raise self.endpoint.broken(chunk["error"])
            message = chunk.get("message", {})
            ending.has_begun = ending.has_begun or bool(message)
            ending.thinking += message.get("thinking", "")
            on_text(message.get("content", ""))
            for call in message.get("tool_calls") or []:
                ending.tool_calls.append(new_call(call["function"]["name"], call["function"]["arguments"]))
            if chunk.get("done"):
                ending.truncated = chunk.get("done_reason") == "length"
                ending.state = {"thinking": ending.thinking} if ending.thinking else {}
                ending.prompt_tokens = chunk.get("prompt_eval_count", 0)
                ending.completion_tokens = chunk.get("eval_count", 0)
                return
        raise self.endpoint.broken("the connection closed")


async def _lines(response: httpx2.Response) -> AsyncIterator[bytes]:
    """httpx's own would also break at U+0085, which JSON may hold as it is."""
    rest = b""
    async for data in response.aiter_bytes():
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            yield line
    yield rest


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
        more = {
            "tool_calls": calls,
            "images": [base64.b64encode(each.data).decode() for each in message.get("pictures", ())],
            "tool_name": names.get(message.get("tool_call_id", "")),
            "thinking": message.get("state", {}).get("thinking"),
        }
        text = {"role": message["role"], "content": as_text(message.get("content"))}
        native.append(text | {name: value for name, value in more.items() if value})
    return native
