"""A model call, taken apart so that what calls share is sent and stored once.

A part is a text of JSON, named by its hash. Each message is a part, and so is each link of the chain that
orders them: `[the link before, the message]`. Calls that begin alike therefore share their first links.
"""

import hashlib
import uuid
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, Field
from pydantic_core import from_json, to_json

from switchboard.common.protocol.messages import CallFacts, ModelCall, Row
from switchboard.common.secrets.markers import map_texts
from switchboard.common.text import well_formed

_NAME_CHARS = 24


class KeptCall(CallFacts):
    """A call with the names of parts in place of its content."""

    id: str = Field(min_length=1, max_length=100)
    messages: str = ""  # the last link
    tools: str = ""
    reply: str = ""
    tool_calls: str = ""


def _checked(part: str) -> str:
    from_json(part)
    return part


class PackedCall(Row):
    call: KeptCall
    parts: list[Annotated[str, AfterValidator(_checked)]]  # those that its sender has not sent before


def name_of(part: str) -> str:
    return hashlib.sha256(part.encode()).hexdigest()[:_NAME_CHARS]


def pack(call: ModelCall, sent: set[str]) -> PackedCall:
    """Leaves out the parts that `sent` names, and adds the others to it."""
    parts = []

    def keep(value: Any) -> str:
        if not value:
            return ""
        part = to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=str).decode()
        if (name := name_of(part)) not in sent:
            sent.add(name)
            parts.append(part)
        return name

    fields = map_texts(call.model_dump(), well_formed)
    link = ""
    for message in fields["messages"]:
        link = keep([link, keep(message)])
    names = {name: keep(fields[name]) for name in ("tools", "reply", "tool_calls")}
    kept = KeptCall.model_validate(fields | names | {"id": uuid.uuid4().hex, "messages": link})
    return PackedCall(call=kept, parts=parts)


def unpack(call: KeptCall, value_of: Callable[[str], Any]) -> dict[str, Any]:
    """A ModelCall's fields. `value_of` gives None for a part that never arrived, which is then left out."""
    messages, link = [], value_of(call.messages)
    while isinstance(link, list) and len(link) == 2:
        before, name = map(str, link)
        if message := value_of(name):
            messages.append(message)
        link = value_of(before)
    return call.model_dump() | {
        "messages": messages[::-1],
        "tools": value_of(call.tools) or [],
        "reply": value_of(call.reply) or "",
        "tool_calls": value_of(call.tool_calls) or [],
    }
