"""An agent of an OpenClaw gateway, through its OpenAI-compatible endpoint."""

from typing import Any

from pydantic import Field
from pydantic_core import from_json

from switchboard import Context, Prompt, StepError
from switchboard.agents.yaml.prompting import (
    PROMPTED,
    instructions,
    outside_assignment,
)
from switchboard.agents.yaml.remote import Remote, Url
from switchboard.common.config.agent_file import AgentFile, Section
from switchboard.common.protocol.messages import Usage
from switchboard.common.sdk.driver import Driver, Result
from switchboard.common.secrets.markers import redact

_ENABLE = "Set gateway.http.endpoints.chatCompletions.enabled to true in openclaw.json."


class OpenClawSettings(Section):
    url: Url = "http://127.0.0.1:18789"
    token: str = Field("", pattern="^[!-~]*$")
    agent: str = "default"
    session: str = Field("", pattern="^[ -~]*$")  # steps that share one share a conversation


class OpenClaw(Driver):
    prose = True
    options = PROMPTED
    reads = ("model", "temperature", "max_tokens")

    def __init__(self, file: AgentFile) -> None:
        super().__init__(file)
        self.config = config = self.settings(OpenClawSettings)
        self.url = config.url.rstrip("/").removesuffix("/v1")
        headers = {
            "Authorization": config.token and f"Bearer {config.token}",
            "x-openclaw-model": file.model,
            "x-openclaw-session-key": config.session,
        }
        self.remote = Remote(self.url, {name: value for name, value in headers.items() if value})

    async def health(self) -> None:
        await self.remote.probe("GET", f"{self.url}/health")

    async def close(self) -> None:
        await self.remote.client.aclose()

    async def execute(self, task: Prompt, ctx: Context) -> Result:
        asked = await outside_assignment(task, ctx, opens_paths=False)
        texts = {"system": instructions(self.file, ctx), "user": asked}
        body = self.file.model_dump(include={"temperature", "max_tokens"}, exclude_none=True) | {
            "model": f"openclaw/{self.config.agent}",
            "messages": [{"role": role, "content": redact(text)} for role, text in texts.items()],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        ctx.partial, usage = "", Usage()
        try:
            async with self.remote.open("POST", f"{self.url}/v1/chat/completions", json=body) as response:
                async for line in response.aiter_lines():
                    if (data := line.removeprefix("data:").strip()) == "[DONE]":
                        return Result(ctx.partial, usage=usage.model_copy(update={"calls": 1}))
                    if line.startswith("data:"):
                        usage = _take(from_json(data), ctx) or usage
        except StepError as error:
            hint = f" {_ENABLE}" if " answered 404" in str(error) else ""
            raise StepError(f"{error}{hint}", ctx.partial or None, error.retryable) from None
        raise StepError("OpenClaw's reply broke off.", ctx.partial)


def _take(chunk: dict[str, Any], ctx: Context) -> Usage | None:
    if error := chunk.get("error"):  # arrives inside a 200
        raise StepError(f"OpenClaw failed: {error.get('message') if isinstance(error, dict) else error}")
    for choice in chunk.get("choices") or []:
        delta, reason = choice.get("delta") or {}, choice.get("finish_reason")
        if text := delta.get("content"):
            ctx.partial += text
            ctx.stream(text)
        if reason == "length":
            raise StepError(
                "OpenClaw's reply was cut off. Raise `max_tokens`, or ask for less.", retryable=False
            )
        if reason == "content_filter" or delta.get("refusal"):
            raise StepError("OpenClaw's reply was filtered or refused. Reword the task.", retryable=False)
    return Usage.model_validate(chunk["usage"]) if chunk.get("usage") else None
