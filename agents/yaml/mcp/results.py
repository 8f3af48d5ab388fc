"""A tool's result as a step's: its data, whatever its text adds, and a file for each picture or sound."""

import base64
import json
import mimetypes
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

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

from switchboard import Context, StepError
from switchboard.common.sdk.programs import step_file
from switchboard.common.text import as_text


def step_result(result: CallToolResult, ctx: Context) -> Any:
    data = result.structured_content
    texts = [_text(block, number, ctx) for number, block in enumerate(result.content, 1)]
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
    if not added:
        return data
    fields = data if isinstance(data, dict) else {"result": data}
    name = "text"
    while name in fields:
        name += "_"
    return fields | {name: "\n".join(added)}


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


def _text(block: ContentBlock, number: int, ctx: Context) -> str:
    match block:
        case TextContent():
            return block.text
        case ResourceLink():
            return " ".join(filter(None, [f"[{block.type}: {block.uri}]", block.name, block.description]))
        case ImageContent() | AudioContent():
            return f"[{block.type}: {_save(block.data, block.mime_type, number, ctx)}]"
        case EmbeddedResource(resource=resource):
            if isinstance(resource, BlobResourceContents):
                saved = _save(resource.blob, resource.mime_type, number, ctx)
                return f"[{block.type}: {resource.uri}, {saved}]"
            return resource.text


def _save(encoded: str, media_type: str | None, number: int, ctx: Context) -> str:
    media_type = media_type or "application/octet-stream"
    try:
        path = step_file(ctx, f"{number}{mimetypes.guess_extension(media_type) or '.bin'}")
        path.write_bytes(base64.b64decode(encoded))
    except (ValueError, OSError) as error:
        raise StepError(
            f"The tool ran, but its {media_type} cannot be saved: {error}", retryable=False
        ) from None
    return f"{media_type}, saved as {path}"
