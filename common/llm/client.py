"""Calls to a model: streamed, retried and counted."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from switchboard.common.config.settings import ModelSettings
from switchboard.common.errors import ModelError, describe, dotted
from switchboard.common.llm import tools as written
from switchboard.common.llm.backends import backend_for, forget
from switchboard.common.llm.exchange import Backend, Completion, Ending, Message, Refused, Request, Transient
from switchboard.common.llm.prices import cost_of
from switchboard.common.llm.replies import Transcript, find_json
from switchboard.common.llm.schemas import portable
from switchboard.common.llm.tokens import count_tokens
from switchboard.common.protocol.messages import ModelCall, Schema, Usage
from switchboard.common.secrets.markers import map_texts, redact, redact_value
from switchboard.common.text import as_text, clip, one_line, well_formed

_SMALL_PARAMETERS = 2e9
_JSON_TRIES = 3
_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE = 60
_EMBEDDED_TOKENS = 1024  # a small model that falls into a loop would fill its whole context


class LLM:
    """Cheap to create. Adds each call's tokens to `usage`. Raises ModelError with the cause and the fix."""

    def __init__(
        self,
        settings: ModelSettings,
        usage: Usage | None = None,
        on_status: Callable[[str], None] | None = None,
        on_call: Callable[[ModelCall], None] | None = None,
    ) -> None:
        self.settings = settings
        self.usage = usage or Usage()
        self.on_status = on_status
        self.on_call = on_call

    async def chat(
        self,
        messages: list[Message],
        *,
        schema: Schema | None = None,
        tools: list[dict[str, Any]] | None = None,
        on_text: Callable[[str], None] | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        phase: str = "",
    ) -> Completion:
        """One streamed completion, without any <think> block.

        If a stream breaks and its retry differs, `on_text` hears no more; the result is always whole.
        `phase` names the call in the X-Switchboard-Phase header, for a proxy's logs.
        """
        settings = self.settings
        if temperature is None:
            temperature = 0 if settings.temperature is None and schema else settings.temperature
        max_tokens = max_tokens or settings.max_tokens or (None if settings.url else _EMBEDDED_TOKENS)
        request = Request([_clean(each) for each in messages], schema, tools, max_tokens, temperature, phase)
        transcript, failures = Transcript(on_text), 0
        while True:
            backend = await self._backend()
            try:
                return await self._complete(backend, request, transcript)
            except ModelError as error:
                if isinstance(error, Refused) and tools and backend.tools and "tool" in error.reason:
                    backend.tools = False
                    continue
                if not isinstance(error, Transient) or error.wait is None:
                    forget(settings)
                if not isinstance(error, Transient) or failures >= settings.retries:
                    raise
                pause = _PAUSE_SECONDS * 2**failures if error.wait is None else error.wait
            failures += 1
            await asyncio.sleep(min(pause, _LONGEST_PAUSE))

    async def json(
        self, messages: list[Message], schema: Schema, *, max_tokens: int | None = None, phase: str = ""
    ) -> Any:
        """A value that fits `schema`. An invalid reply is asked again with its error, a few times."""
        from switchboard.common.values.validation import validator_for

        validator = validator_for(schema)
        correction: list[Message] = []
        for _ in range(_JSON_TRIES):
            reply = await self.chat(
                [*messages, *correction], schema=schema, max_tokens=max_tokens, phase=phase
            )
            try:
                value = find_json(reply.text)
                if (error := next(validator.iter_errors(value), None)) is None:
                    return value
                problem = f"{dotted(tuple(error.instance_path)) or 'it'}: {clip(error.message, 300)}"
            except ValueError as failure:
                problem = "it was cut off by the token limit" if reply.truncated else str(failure)
            again = f"That reply is not valid: {problem}. Reply with JSON only, under this schema: "
            correction = [
                {"role": "assistant", "content": clip(reply.text, 1000)},
                {"role": "user", "content": again + clip(as_text(schema), 2000)},
            ]
        raise ModelError(
            f"The model gave no valid JSON in {_JSON_TRIES} tries ({problem}). It wrote: "
            f"{one_line(reply.text)} Choose a stronger model under [llm] in config.toml."
        )

    async def context_size(self) -> int:
        """The tokens that prompt and reply may take together."""
        return (await self._backend()).context

    async def is_small(self) -> bool:
        """Whether the server says that the model has under two billion parameters."""
        return 0 < ((await self._backend()).parameters or 0) < _SMALL_PARAMETERS

    async def _backend(self) -> Backend:
        return await backend_for(self.settings, self.on_status or (lambda _text: None))

    async def _complete(self, backend: Backend, request: Request, transcript: Transcript) -> Completion:
        sent = request if backend.tools else written.in_prompt(request)
        transcript.begin(hold_json=bool(request.tools))
        ending, started, problem = None, time.time(), None
        try:
            ending = await backend.stream(replace(sent, schema=portable(sent.schema)), transcript.add)
        except BaseException as error:
            problem = describe(error)
            raise
        finally:
            call = ModelCall(
                phase=sent.phase,
                model=self.settings.model,
                messages=sent.messages,
                tools=sent.tools or [],
                reply=transcript.text(),
                tool_calls=[asdict(each) for each in ending.tool_calls] if ending else [],
                error=problem,
                started=started,
                seconds=time.time() - started,
                cost=0,
            )
            if ending or transcript.size:
                self._count(call, sent, ending or Ending(), transcript)
            if self.on_call:
                self.on_call(ModelCall.model_validate(redact_value(call.model_dump())))
        reply = Completion(transcript.text(), ending.tool_calls, ending.truncated)
        if request.tools and not reply.tool_calls:
            reply.tool_calls = written.written_calls(reply.text, request.tools)
            if reply.tool_calls:
                reply.text = ""
            elif sent is not request:
                written.unwrap(reply)
        if reply.truncated and not reply.text and not reply.tool_calls:
            raise ModelError(
                "The model spent its token limit on thinking. Raise `max_tokens` under [llm] in config.toml.",
                retryable=False,
            )
        transcript.finish(reply.text)
        return reply

    def _count(self, call: ModelCall, request: Request, ending: Ending, transcript: Transcript) -> None:
        """A server that gives no counts, or is cut short, still uses up a run's budget."""
        usage = ending.usage or Usage(
            prompt_tokens=sum(count_tokens(as_text(message.get("content"))) for message in request.messages),
            completion_tokens=count_tokens(transcript.text()),
        )
        call.prompt_tokens, call.completion_tokens = usage.prompt_tokens, usage.completion_tokens
        call.cost = cost_of(call, self.settings)
        priced = {"calls": 1, "cost": call.cost or 0, "unpriced": int(call.cost is None)}
        self.usage.add(usage.model_copy(update=priced))


def _clean(message: Message) -> Message:
    """No key reaches a prompt, and no half of a surrogate pair the encoder."""
    return message | {"content": map_texts(message.get("content"), lambda text: well_formed(redact(text)))}
