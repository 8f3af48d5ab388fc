"""A task as an MCP result, with the pictures of its answer where the calling model can see them."""

import base64
from typing import Any

from mcp_types import CallToolResult, ContentBlock, ImageContent, TextContent

from switchboard.common.llm import pictures
from switchboard.common.text import as_text
from switchboard.common.values.files import RunHolder, holding
from switchboard.nodes.client.service import as_json

_TOKENS = 20_000  # clients refuse a result of over 25,000


def with_pictures(task: dict[str, Any]) -> CallToolResult:
    """This blocks."""
    with holding(RunHolder(task["task_id"])):
        [shown] = pictures.show([{"role": "tool", "content": as_text(task["answer"])}], _TOKENS).messages
    content: list[ContentBlock] = [TextContent(text=as_json(task).decode())]
    for each in shown.get("pictures", ()):
        content.append(ImageContent(data=base64.b64encode(each.data).decode(), mime_type=each.media_type))
    return CallToolResult(content=content, structured_content=task)
