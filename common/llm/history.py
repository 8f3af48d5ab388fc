"""OpenAI-shaped messages as pydantic-ai's."""

import base64
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pydantic_ai import messages as m

from switchboard.common.errors import ModelError
from switchboard.common.llm.exchange import Message
from switchboard.common.text import as_text


def history_of(messages: list[Message]) -> list[m.ModelMessage]:
    history: list[m.ModelMessage] = []
    names: dict[str, str] = {}  # of tools, by call
    for message in _with_pictures_as_parts(messages):
        if message["role"] == "assistant":
            history.append(response := _response(message))
            names |= {call.tool_call_id: call.tool_name for call in response.tool_calls}
        elif history and isinstance(last := history[-1], m.ModelRequest):
            last.parts = [*last.parts, _part(message, names)]
        else:
            history.append(m.ModelRequest([_part(message, names)]))
    return history


def _with_pictures_as_parts(messages: list[Message]) -> Iterator[Message]:
    """Most servers take pictures only from the user, and nothing between the results of one turn's calls."""
    waiting: list[m.UserContent] = []
    for message, following in pairwise([*messages, {"role": ""}]):
        for each in message.get("pictures", ()):
            waiting += [f"The picture {each.name}:", m.BinaryContent(each.data, media_type=each.media_type)]
        if message["role"] == "user" and waiting:
            content = message["content"]
            yield message | {"content": [*waiting, *(content if isinstance(content, list) else [content])]}
            waiting = []
            continue
        yield message
        if waiting and following["role"] != "tool":
            yield {"role": "user", "content": waiting}
            waiting = []


def state_of(response: m.ModelResponse) -> dict[str, Any]:
    """Nothing, if the reply's text and calls are all there is to it."""
    if not any(isinstance(part, m.ThinkingPart) or part.provider_details for part in response.parts):
        return {}
    [dumped] = m.ModelMessagesTypeAdapter.dump_python([response], mode="json", exclude_none=True)
    return {"response": dumped}


def _response(message: Message) -> m.ModelResponse:
    """The message decides the text and the calls. Its state adds the thinking, and the signatures."""
    text = _text(message.get("content"))
    calls = [
        m.ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"])
        for call in message.get("tool_calls") or []
    ]
    if dumped := message.get("state", {}).get("response"):
        [kept] = m.ModelMessagesTypeAdapter.validate_python([dumped])
        assert isinstance(kept, m.ModelResponse)
        written = "".join(part.content for part in kept.parts if isinstance(part, m.TextPart))
        has_same_calls = [c.tool_call_id for c in kept.tool_calls] == [c.tool_call_id for c in calls]
        if has_same_calls and (calls or written.strip() == text.strip()):
            for own, given in zip(kept.tool_calls, calls, strict=True):
                own.args = given.args
            return kept
    return m.ModelResponse([m.TextPart(text), *calls] if text else calls)


def _part(message: Message, names: dict[str, str]) -> m.ModelRequestPart:
    content = message.get("content")
    if message["role"] in ("system", "developer"):
        return m.SystemPromptPart(_text(content))
    if message["role"] == "tool":
        return m.ToolReturnPart(names.get(id := message["tool_call_id"], ""), _text(content), id)
    return m.UserPromptPart([*map(_content, content)] if isinstance(content, list) else as_text(content))


def _text(content: Any) -> str:
    return (
        "".join(part.get("text", "") for part in content) if isinstance(content, list) else as_text(content)
    )


def _content(part: Any) -> m.UserContent:
    match part:
        case str() | m.BinaryContent():
            return part
        case {"text": str(text)}:
            return text
        case {"image_url": {"url": str(url)}} | {"file": {"file_data": str(url)}}:
            return m.BinaryContent.from_data_uri(url) if url.startswith("data:") else m.ImageUrl(url)
        case {"input_audio": {"data": str(data), "format": str(kind)}}:
            media_type = "audio/mpeg" if kind == "mp3" else f"audio/{kind}"
            return m.BinaryContent(base64.b64decode(data), media_type=media_type)
    raise ModelError(f"A message has a part of the unknown type '{part.get('type')}'.", retryable=False)
