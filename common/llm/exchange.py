"""What passes between the client and whatever serves the model."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from switchboard.common.errors import ModelError
from switchboard.common.protocol.messages import Schema

Message = dict[str, Any]
OnText = Callable[[str], None]
# What a request can do without, if its server refuses it.
Part = Literal[
    "a strict schema", "a schema", "JSON mode", "max_tokens", "temperature", "stream_options", "tools"
]


@dataclass
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON, as the model wrote it

    def entry(self) -> dict[str, Any]:
        """As it stands in a message. Some servers refuse the malformed arguments that their model wrote."""
        arguments = "{}"
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(self.arguments, strict=False), dict):
                arguments = json.dumps(value, ensure_ascii=False, allow_nan=False)
        return {"id": self.id, "type": "function", "function": {"name": self.name, "arguments": arguments}}


@dataclass
class Completion:
    text: str
    tool_calls: list[ToolCall] = field(default_factory=list)
    truncated: bool = False  # stopped by the token limit
    state: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)  # the model's thinking

    def message(self) -> Message:
        """The next message of the conversation, as JSON. Its `state` is what a thinking model needs back."""
        more = {"tool_calls": [call.entry() for call in self.tool_calls], "state": self.state}
        return {"role": "assistant", "content": self.text} | {key: more[key] for key in more if more[key]}


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    schema: Schema | None = None
    tools: list[dict[str, Any]] | None = None
    max_tokens: int | None = None  # the user's own limit, which counts thinking too
    temperature: float | None = None
    phase: str = ""
    without: frozenset[Part] = frozenset()


@dataclass
class Ending:
    """All of a reply but its text. It is filled in as the reply comes, since a broken one is paid for too."""

    tool_calls: list[ToolCall] = field(default_factory=list)
    truncated: bool = False
    withheld: str = ""  # why, if the reply was filtered or refused
    state: dict[str, Any] = field(default_factory=dict)
    prompt_tokens: int = 0
    cached_tokens: int = 0
    cache_writes: int = 0
    completion_tokens: int = 0
    cost: float | None = None
    thinking: str = ""  # that which the server kept apart from the text
    has_begun: bool = False
    has_ended: bool = False  # so the server's counts are its last


class Backend(ABC):
    def __init__(self, provider: str, model: str, context: int, parameters: int | None = None) -> None:
        self.provider = provider
        self.model = model
        self.context = context
        self.parameters = parameters  # the model's size, if its server says
        self.refused: set[Part] = set()  # tools that it does not take go into the prompt
        self.is_free = False
        self.sees = True  # takes pictures, until its server says otherwise

    @abstractmethod
    async def stream(self, request: Request, on_text: OnText, ending: Ending) -> None:
        """Passes on the reply's text as it comes, and puts the rest in `ending`."""

    def drops_temperature(self) -> bool:
        """Whether a request has gone without the temperature that it was given."""
        return False

    def optional(self, request: Request) -> list[Part]:
        """The parts of a request to give up while it is refused, in order."""
        return []

    def estimate(self, ending: Ending) -> float | None:
        """The cost of a call whose server named none."""
        return 0 if self.is_free else None


class Unavailable(ModelError):
    """The model cannot serve now, and another might."""


class Transient(Unavailable):
    """A failure that may pass. `wait` is the pause that the server asked for, in seconds."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class RateLimited(Transient):
    pass


class BadToolCall(Transient):
    """The server did not take what its own model wrote."""


class Refused(ModelError):
    """The server takes no such request."""
