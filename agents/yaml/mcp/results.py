"""A tool's result as a step's: its data, whatever its text adds, and a file for each picture or sound."""

import base64
import json
from collections.abc import Hashable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from mcp_types import (
    AudioContent,
    BlobResourceContents,
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
)

from switchboard import File, StepError
from switchboard.common.text import as_text


def step_result(result: CallToolResult) -> Any:
    parts = [_part(block) for block in result.content]
    files = [part for part in parts if isinstance(part, File)]
    value = _value(result, [part for part in parts if isinstance(part, str)])
    if not files:
        return value
    if value == "":
        return files[0] if len(files) == 1 else files
    return _beside({"text": value} if isinstance(value, str) else value, "files", files)


def _value(result: CallToolResult, texts: list[str]) -> Any:
    data = result.structured_content
    whole = "\n".join(texts)
    if result.is_error:
        raise StepError(whole or as_text(data) or "The tool failed without a message.", data)
    if data is None:
        return whole
    parts: set[Hashable] = set()
    _gather(data, parts)
    added = [] if _repeats(whole, parts) else [text for text in texts if not _repeats(text, parts)]
    # Servers wrap a plain value, since structured content used to have to be an object.
    if isinstance(data, dict) and (list(data) == ["result"] or data == {"content": whole}):
        [data] = data.values()
    return _beside(data, "text", "\n".join(added)) if added else data


def _beside(data: Any, name: str, added: Any) -> dict[str, Any]:
    fields = data if isinstance(data, dict) else {"result": data}
    while name in fields:
        name += "_"
    return fields | {name: added}


def _gather(value: Any, parts: set[Hashable]) -> Hashable:
    """Adds a JSON value to `parts`, with each value inside it."""
    part: Hashable
    if isinstance(value, dict):
        part = frozenset((key, _gather(each, parts)) for key, each in value.items())
    elif isinstance(value, list):
        part = tuple(_gather(each, parts) for each in value)
    elif isinstance(value, bool):
        part = (bool, value)  # or true would pass for 1
    else:
        part = value
    parts.add(part)
    return part


def _repeats(text: str, parts: set[Hashable]) -> bool:
    if not text.strip() or text in parts:
        return True
    with suppress(ValueError, RecursionError):
        return _gather(json.loads(text), set()) in parts
    return False


def _part(block: ContentBlock) -> str | File:
    match block:
        case TextContent():
            return block.text
        case ResourceLink():
            return " ".join(filter(None, [f"[{block.type}: {block.uri}]", block.name, block.description]))
        case ImageContent() | AudioContent():
            return _file(block.data, "", block.mime_type)
        case EmbeddedResource(resource=resource):
            if isinstance(resource, BlobResourceContents):
                return _file(resource.blob, unquote(urlsplit(str(resource.uri)).path), resource.mime_type)
            return resource.text


def _file(encoded: str, name: str, media_type: str | None) -> File:
    try:
        return File(base64.b64decode(encoded), name, media_type or "")
    except (ValueError, OSError) as error:
        raise StepError(f"The tool ran, but its file cannot be kept: {error}", retryable=False) from None
