"""The one model client."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from common.config import ModelSettings
from common.protocol import Schema, Usage

Message = dict[str, Any]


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


class LLM:
    """Cheap to create. Adds each call's tokens to `usage`, and raises ModelError with the cause and the fix."""

    def __init__(
        self,
        settings: ModelSettings,
        usage: Usage | None = None,
        on_status: Callable[[str], None] | None = None,
    ) -> None:
        self.settings = settings
        self.usage = usage or Usage()
        self.on_status = on_status

    async def chat(
        self,
        messages: list[Message],
        *,
        schema: Schema | None = None,
        tools: list[dict[str, Any]] | None = None,
        on_text: Callable[[str], None] | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
    ) -> Completion:
        """One streamed completion, without any <think> block."""
        raise NotImplementedError

    async def json(self, messages: list[Message], schema: Schema, *, max_tokens: int | None = None) -> Any:
        """A value that fits `schema`. An invalid reply is asked again with its error, a few times."""
        raise NotImplementedError

    async def context_size(self) -> int:
        """The tokens that prompt and reply may take together."""
        raise NotImplementedError


def count_tokens(text: str) -> int:
    """An estimate that errs high."""
    raise NotImplementedError
