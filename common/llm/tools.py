"""Tool calls for models that write them as plain text, or whose server takes no tools."""

import json
import re
import uuid
from contextlib import suppress
from dataclasses import replace
from typing import Any

from switchboard.common.llm.exchange import Completion, Message, Request, ToolCall
from switchboard.common.llm.replies import DECODER, find_json
from switchboard.common.llm.schemas import closed_object, inlined
from switchboard.common.text import as_text

_WRAPPING = re.compile(r"(?:\s|,|```(?:json)?|</?tool_call>|</?tools>)*")
_HOW = (
    'Reply with JSON only: {"name": TOOL, "arguments": {...}} to call a tool, '
    'or {"answer": TEXT} once you can answer. The tools:\n'
)


def new_call(name: str, arguments: Any) -> ToolCall:
    return ToolCall(f"call_{uuid.uuid4().hex[:12]}", name, as_text(arguments) or "{}")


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
    return replace(request, messages=instructed(messages, _HOW + listing), tools=None, schema=schema)


def unwrap(completion: Completion) -> None:
    """Takes the answer out of a reply to `in_prompt`."""
    with suppress(ValueError):
        if isinstance(value := find_json(completion.text), dict) and list(value) == ["answer"]:
            completion.text = as_text(value["answer"])


def instructed(messages: list[Message], text: str) -> list[Message]:
    """Adds to the system message; many chat templates allow only one."""
    if messages and messages[0]["role"] == "system":
        return [{"role": "system", "content": f"{messages[0]['content']}\n\n{text}"}, *messages[1:]]
    return [{"role": "system", "content": text}, *messages]


def _as_text(message: Message) -> Message:
    if message["role"] == "tool":
        return {"role": "user", "content": f"The tool returned:\n{message['content']}"}
    if calls := [call["function"] for call in message.get("tool_calls") or []]:
        lines = (
            f'{{"name": {json.dumps(call["name"])}, "arguments": {call["arguments"]}}}' for call in calls
        )
        return {"role": "assistant", "content": "\n".join(lines)}
    return message
