"""What passes between the client and whatever serves the model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from switchboard.common.errors import ModelError
from switchboard.common.protocol.messages import Schema, Usage

Message = dict[str, Any]
OnText = Callable[[str], None]


@dataclass
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON, as the model wrote it


@dataclass
class Completion:
    text: str
    tool_calls: list[ToolCall] = field(default_factory=list)
    truncated: bool = False  # stopped by the token limit


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    schema: Schema | None = None
    tools: list[dict[str, Any]] | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    phase: str = ""


@dataclass
class Ending:
    """All of a reply but its text."""

    tool_calls: list[ToolCall] = field(default_factory=list)
    truncated: bool = False
    usage: Usage | None = None


class Backend(Protocol):
    context: int
    parameters: int | None  # the model's size, if its server says
    tools: bool  # takes tools itself; otherwise they go into the prompt

    async def stream(self, request: Request, on_text: OnText) -> Ending: ...


class Transient(ModelError):
    """A failure that may pass. `wait` is the pause that the server asked for, in seconds."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class Refused(ModelError):
    """The server takes no such request. `reason` is in its own words."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message, retryable=False)
        self.reason = reason
