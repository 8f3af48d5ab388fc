"""What a chat app sends. Settings for sampling, and tools of the app's own, mean nothing to a team."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from switchboard.common.protocol.commands import digest
from switchboard.common.text import as_text
from switchboard.nodes.client.chat.errors import ChatError


class Picture(BaseModel):
    url: str


class Document(BaseModel):
    file_data: str = ""
    filename: str = ""


class Part(BaseModel):
    type: Literal["text", "refusal", "image_url", "file"]
    text: str = ""
    refusal: str = ""
    image_url: Picture | None = None
    file: Document | None = None


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Annotated[list[Part], BeforeValidator(_as_parts)] = []

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, (part.text or part.refusal for part in self.content)))

    @property
    def attached(self) -> list[Part]:
        return [part for part in self.content if part.type in ("image_url", "file")]


class NamedSchema(BaseModel):
    shape: dict[str, Any] = Field({}, alias="schema")


class Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    model: str
    messages: list[Message] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    response_format: Format | None = None
    n: int | None = None
    tool_choice: Any = None
    user: str | None = None

    def check(self) -> None:
        """Refuses what could only be ignored at the price of a wrong answer."""
        if self.n not in (None, 1):
            raise ChatError("n: a request runs once, so it has one answer.", "unsupported_value")
        if self.tool_choice not in (None, "auto", "none"):
            raise ChatError(
                "tool_choice: the team uses its own agents, and no tool of yours.", "unsupported_value"
            )
        if not self.said or self.said[-1].role != "user":
            raise ChatError("messages: the last one must be the user's.", "invalid_value")

    @property
    def said(self) -> list[Message]:
        return [message for message in self.messages if message.role not in ("system", "developer")]

    @property
    def instructions(self) -> str:
        return "\n\n".join(
            message.text for message in self.messages if message.role in ("system", "developer")
        )

    @property
    def answer_schema(self) -> dict[str, Any] | None:
        wanted = self.response_format
        if wanted is None or wanted.type == "text":
            return None
        return (wanted.json_schema and wanted.json_schema.shape) or {"type": "object"}

    def history(self) -> list[tuple[str, str]]:
        """Each earlier message of the user's, with all that was said in answer."""
        exchanges: list[tuple[str, list[str]]] = []
        for message in self.said[:-1]:
            if message.role == "user":
                exchanges.append((message.text, []))
            elif exchanges:
                exchanges[-1][1].append(message.text)
            else:
                exchanges.append(("", [message.text]))
        return [(request, "\n\n".join(filter(None, answers))) for request, answers in exchanges]

    def fingerprint(self) -> str:
        """The same for a repeat of this request, streamed or not."""
        return digest(self.model_dump_json(exclude={"stream", "stream_options"}))

    def transcript(self, answer: str | None = None) -> str:
        """Names the conversation: before its last message, or else with this answer to that."""
        said = [(each.role, each.text.strip(), [repr(part) for part in each.attached]) for each in self.said]
        whole = said[:-1] if answer is None else [*said, ("assistant", answer.strip(), [])]
        return digest(as_text([self.user, whole]))
