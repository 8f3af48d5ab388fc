"""The pictures and files in a chat's messages."""

import base64
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote_to_bytes

from switchboard.common import limits
from switchboard.common.values.references import Reference
from switchboard.common.values.uploads import upload
from switchboard.nodes.client.chat.errors import ChatError
from switchboard.nodes.client.chat.request import Message, Part

_HOW = "Send its content as a `data:` URL."


def uploaded(project: Path, messages: list[Message]) -> list[Reference]:
    """The last message's, and as many of the earlier ones' as fit beside them."""
    *earlier, last = messages
    if len(last.attached) > limits.ATTACHMENTS:
        raise ChatError(f"messages: the limit is {limits.ATTACHMENTS} files.", "invalid_value")
    contents = []
    for part in (part for message in earlier for part in message.attached):
        with suppress(ChatError):  # it was refused in its turn, and must not end the conversation
            contents.append(_content(part))
    contents += map(_content, last.attached)
    return [upload(project, *content) for content in contents[-limits.ATTACHMENTS :]]


def _content(part: Part) -> tuple[bytes, str]:
    """With its name. An address is not fetched: it could name anything that this machine can reach."""
    if part.type == "image_url":
        given, name = part.image_url.url if part.image_url else "", ""
    else:
        given, name = (part.file.file_data, part.file.filename) if part.file else ("", "")
    if given[:5].lower() == "data:":
        head, _, given = given.partition(",")
        if not head.lower().endswith(";base64"):
            return unquote_to_bytes(given), name
    elif part.type == "image_url" or not given:
        raise ChatError(
            f"messages: a picture or file is given by its address or id. {_HOW}", "unsupported_value"
        )
    try:
        return base64.b64decode("".join(given.split()), validate=True), name
    except ValueError:
        raise ChatError(f"messages: a picture or file is not valid base64. {_HOW}", "invalid_value") from None
