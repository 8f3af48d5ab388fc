"""Tools under names that servers take, and as text for models that have no others."""

import hashlib
import json
import re
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

from switchboard.common.llm.exchange import Completion, Message, Request, ToolCall
from switchboard.common.llm.replies import DECODER, find_json
from switchboard.common.llm.schemas import closed_object, inlined
from switchboard.common.text import as_text

_WRAPPING = re.compile(r"(?:\s|,|```(?:json)?|</?tool_call>|</?tools>)*")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]|^(?=[0-9-])")
_NAME_CHARS = 64
_SCHEMA_CHARS = 2000
_HOW = (
    'Reply with JSON only: {"name": TOOL, "arguments": {...}} to call a tool, '
    'or {"answer": TEXT} once you can answer. The tools:\n'
)


def new_id() -> str:
    """Mistral takes only nine letters or digits."""
    return uuid.uuid4().hex[:9]


def new_call(name: str, arguments: Any) -> ToolCall:
    return ToolCall(new_id(), name, as_text(arguments) or "{}")


def renamed(request: Request) -> tuple[Request, dict[str, str]]:
    """The request with distinct tool names in plain ASCII, and each tool's own name by its new one."""
    tools = request.tools or []
    names = [tool["function"]["name"] for tool in tools]
    uses = Counter(_NOT_IN_A_NAME.sub("_", name) for name in names)

    def plain(name: str) -> str:
        safe = _NOT_IN_A_NAME.sub("_", name)
        if len(safe) <= _NAME_CHARS and (safe == name or (name.isascii() and uses[safe] == 1)):
            return safe
        tag = hashlib.blake2s(name.encode(errors="replace"), digest_size=4).hexdigest()
        return f"{safe[: _NAME_CHARS - len(tag) - 1]}_{tag}"

    def rename(entry: dict[str, Any]) -> dict[str, Any]:
        function = entry["function"] | {"name": plain(name := entry["function"]["name"])}
        if function["name"] != name and "arguments" not in function:
            function["description"] = f"{name}: {function.get('description') or ''}"
        return entry | {"function": function}

    messages = [
        each | {"tool_calls": [*map(rename, each["tool_calls"])]} if each.get("tool_calls") else each
        for each in request.messages
    ]
    sent = replace(request, messages=messages, tools=[*map(rename, tools)] or None)
    return sent, {plain(name): name for name in names}


def written_calls(text: str, tools: list[dict[str, Any]]) -> list[ToolCall]:
    """The calls in a reply that is nothing but JSON naming offered tools."""
    names = [tool["function"]["name"] for tool in tools]
    values: list[Any] = []
    while text := _WRAPPING.sub("", text, count=1):
        try:
            value, end = DECODER.raw_decode(text)
        except (ValueError, RecursionError):
            return []
        values += value if isinstance(value, list) else [value]
        text = text[end:]
    calls = [value.get("function", value) if isinstance(value, dict) else None for value in values]
    if not all(isinstance(call, dict) and call.get("name") in names for call in calls):
        return []
    return [new_call(call["name"], call.get("arguments", call.get("parameters"))) for call in calls if call]


def in_prompt(request: Request) -> Request:
    """The same request with its tools, calls and results as text."""
    functions = [tool["function"] for tool in request.tools or []]
    messages = [_as_text(message) for message in request.messages]
    if not functions:
        return replace(request, messages=messages)
    calls = [
        closed_object({"name": {"const": each["name"]}, "arguments": inlined(each.get("parameters") or {})})
        for each in functions
    ]
    schema = {"anyOf": [*calls, closed_object({"answer": request.schema or {"type": "string"}})]}
    listing = "\n".join(as_text(function) for function in functions)
    return replace(request, messages=_instructed(messages, _HOW + listing), tools=None, schema=schema)


def unwrap(completion: Completion) -> None:
    """Takes the answer out of a reply to `in_prompt`."""
    with suppress(ValueError):
        if isinstance(value := find_json(completion.text), dict) and list(value) == ["answer"]:
            completion.text = as_text(value["answer"])


def _instructed(messages: list[Message], text: str) -> list[Message]:
    """Adds to the system message; many chat templates allow only one."""
    if messages and messages[0]["role"] == "system":
        return [{"role": "system", "content": f"{messages[0]['content']}\n\n{text}"}, *messages[1:]]
    return [{"role": "system", "content": text}, *messages]


def asking_for_json(request: Request) -> list[Message]:
    """For a server that enforces no schema. It goes last, so that what came before stays cached."""
    schema = as_text(request.schema)
    is_explained = request.phase and len(schema) > _SCHEMA_CHARS  # by the router's own prompt
    text = "Reply with JSON only." + ("" if is_explained else f" It must fit this schema: {schema}")
    *earlier, last = request.messages
    if last["role"] == "user" and isinstance(last["content"], str):
        return [*earlier, last | {"content": f"{last['content']}\n\n{text}"}]
    return [*request.messages, {"role": "user", "content": text}]


def _as_text(message: Message) -> Message:
    pictures = {"pictures": message["pictures"]} if "pictures" in message else {}
    if message["role"] == "tool":
        return {"role": "user", "content": f"The tool returned:\n{message['content']}"} | pictures
    if calls := [call["function"] for call in message.get("tool_calls") or []]:
        lines = (
            f'{{"name": {json.dumps(call["name"])}, "arguments": {call["arguments"]}}}' for call in calls
        )
        return {"role": "assistant", "content": "\n".join(lines)}
    return {"role": message["role"], "content": message.get("content")} | pictures
