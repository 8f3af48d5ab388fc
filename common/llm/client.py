"""Calls to a model: streamed, retried and counted."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from switchboard.common.config.settings import ModelSettings, fallbacks
from switchboard.common.errors import ModelError, describe, dotted
from switchboard.common.llm import pictures
from switchboard.common.llm import tools as written
from switchboard.common.llm.backends import backend_for, forget
from switchboard.common.llm.exchange import (
    Backend,
    BadToolCall,
    Completion,
    Ending,
    Message,
    Part,
    RateLimited,
    Refused,
    Request,
    Transient,
    Unavailable,
)
from switchboard.common.llm.gate import Gate
from switchboard.common.llm.replies import LimitReached, Transcript, after_unopened_thinking, find_json
from switchboard.common.llm.schemas import portable
from switchboard.common.llm.tokens import count_tokens
from switchboard.common.protocol.messages import ModelCall, Schema, Usage
from switchboard.common.secrets.markers import map_texts, redact, redact_value
from switchboard.common.text import as_text, clip, one_line, well_formed
from switchboard.common.values.references import Reference

_SMALL_PARAMETERS = 2e9
_JSON_TRIES = 3
_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE = 60
_DOWN_SECONDS = 60  # for so long, calls go straight to a fallback
_EMBEDDED_TOKENS = 1024  # a small model that falls into a loop would fill its whole context
_SIGHT = " Choose a model that can see, under [llm] in config.toml or as the step's `model`."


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
        self.needs_pictures = True  # a call fails if the model cannot be shown one; otherwise it is told so
        self.unseen: dict[str, str] = {}  # why, by the name of each such picture
        self.is_blind = False  # the cause was the model, and not a picture or their number
        self.attached: list[Reference] = []  # files that each prompt should name, though it may be cut
        self._states: dict[str, dict[str, Any]] = {}  # by tool call, for messages that were built by hand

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
        """One streamed completion, without the model's thinking.

        `max_tokens` bounds the visible text, roughly. A filtered or refused reply raises.
        If a stream breaks and its retry differs, `on_text` hears no more; the result is always whole.
        `phase` names the call in the X-Switchboard-Phase header, for a proxy's logs.
        """
        request = Request(
            [self._clean(each) for each in messages], schema, tools, max_tokens, temperature, phase
        )
        request, names = written.renamed(request)
        is_unbounded = self.settings.is_embedded and not self.settings.max_tokens
        transcript = Transcript(on_text, max_tokens or (_EMBEDDED_TOKENS if is_unbounded else None))
        reply = await self._from_any(request, transcript)
        for call in reply.tool_calls:
            call.name = names.get(call.name, call.name)
            self._states[call.id] = reply.state
        transcript.finish(reply.text)
        return reply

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
                if reply.truncated:
                    raise ValueError("it was cut off by the token limit")
                value = find_json(reply.text)
                if (error := next(validator.iter_errors(value), None)) is None:
                    return value
                problem = f"{dotted(tuple(error.instance_path)) or 'it'}: {clip(error.message, 300)}"
            except ValueError as failure:
                problem = str(failure)
            again = f"That reply is not valid: {problem}. Reply with JSON only, under this schema: "
            correction = [
                {"role": "assistant", "content": clip(reply.text, 1000)},
                {"role": "user", "content": again + clip(as_text(schema), 2000)},
            ]
        raise ModelError(
            f"The model gave no valid JSON in {_JSON_TRIES} tries ({problem}). It wrote: "
            f"{one_line(reply.text)} Choose a stronger model under [llm] in config.toml."
        )

    @property
    def unseen_note(self) -> str:
        """For the reader of an answer: which pictures the model has not seen, if any."""
        return pictures.in_words(self.unseen)

    async def context_size(self) -> int:
        """The tokens that prompt and reply may take together."""
        return (await self._backend(self.settings)).context

    async def is_small(self) -> bool:
        """Whether the server says that the model has under two billion parameters."""
        return _is_small(await self._backend(self.settings))

    async def _backend(self, settings: ModelSettings) -> Backend:
        return await backend_for(settings, self._say)

    def _say(self, text: str) -> None:
        if self.on_status:
            self.on_status(text)

    def _clean(self, message: Message) -> Message:
        """No key reaches a prompt, and no half of a surrogate pair the encoder."""
        clean = message | {
            "content": map_texts(message.get("content"), lambda text: well_formed(redact(text)))
        }
        if calls := message.get("tool_calls"):
            clean.setdefault("state", self._states.get(calls[0].get("id"), {}))
        return clean

    async def _from_any(self, request: Request, transcript: Transcript) -> Completion:
        """From the first model that is not down."""
        settings, now = self.settings, asyncio.get_running_loop().time
        for fallback in fallbacks(self.settings):
            gate = Gate.of(settings)
            problem = f"{_name(settings)} was down a moment ago."
            if now() >= gate.down_until:
                try:
                    return await self._retried(settings, request, transcript)
                except Unavailable as error:
                    gate.down_until, problem = now() + _DOWN_SECONDS, str(error)
            settings = fallback
            self._say(f"{problem} Falling back to {_name(settings)}.")
        return await self._retried(settings, request, transcript)

    async def _retried(self, settings: ModelSettings, request: Request, transcript: Transcript) -> Completion:
        gate = Gate.of(settings)
        failures, pauses_before = 0, gate.pauses
        while True:
            backend = await self._backend(settings)
            try:
                async with gate.passing(self._say):
                    return await self._with_pictures(settings, backend, request, transcript)
            except RateLimited as error:
                if not settings.retries:
                    raise
                gate.pause(error, pauses_before)
                continue
            except Transient as error:
                if error.wait is None:
                    forget(settings)
                if failures >= settings.retries:
                    raise
                if isinstance(error, BadToolCall):
                    told = {"role": "user", "content": f"{error} Call the tool again, as its schema says."}
                    request = replace(request, messages=[*request.messages, told])
                pause = _PAUSE_SECONDS * 2**failures if error.wait is None else error.wait
            except ModelError:
                forget(settings)
                raise
            failures += 1
            await asyncio.sleep(min(pause, _LONGEST_PAUSE))

    async def _with_pictures(
        self, settings: ModelSettings, backend: Backend, request: Request, transcript: Transcript
    ) -> Completion:
        """A server that does not say whether its model can see is asked to."""
        if self.attached:
            self.unseen |= pictures.left_out(self.attached, request.messages)
        if not pictures.named_in(request.messages):
            return await self._plainer_while_refused(settings, backend, request, transcript)
        blind = f"{backend.model or backend.provider} cannot see pictures"
        obstacle = "" if _may_see(settings, backend) else blind
        while True:
            shown = await asyncio.to_thread(pictures.show, request.messages, backend.context, obstacle)
            if shown.unseen and self.needs_pictures:
                raise ModelError(
                    pictures.in_words(shown.unseen) + (_SIGHT if obstacle else ""), retryable=False
                )
            self.unseen |= shown.unseen
            self.is_blind |= bool(obstacle)
            sent = replace(request, messages=shown.messages)
            try:
                return await self._plainer_while_refused(settings, backend, sent, transcript)
            except ModelError as error:
                if not shown.has_pictures or transcript.size:
                    raise
                if pictures.says_blind(error):
                    backend.sees, obstacle = False, blind
                elif isinstance(error, Refused):
                    obstacle = f"a request with pictures failed. {str(error).rstrip('.')}"
                else:
                    raise

    async def _plainer_while_refused(
        self, settings: ModelSettings, backend: Backend, request: Request, transcript: Transcript
    ) -> Completion:
        """Gives up one optional part after another. The last to go was at fault, and stays out."""
        request = _for_model(request, settings, backend)
        given_up: list[Part] = []
        refusal = None
        while True:
            without = frozenset([*backend.refused, *given_up])
            sent = written.in_prompt(request) if "tools" in without else request
            sent = replace(sent, schema=portable(sent.schema), without=without)
            transcript.begin(bool(request.tools), before_text=lambda: self._learn(backend, given_up))
            try:
                ending = await self._recorded(settings, backend, sent, transcript)
                break
            except Refused as error:
                spare = [part for part in backend.optional(sent) if part not in without]
                if not spare or transcript.size or pictures.says_blind(error):
                    raise refusal or error from None
                # One refusal that names no part may be a passing fault, so the same request goes again.
                if refusal or spare[0] in str(error):
                    given_up.append(spare[0])
                refusal = refusal or error
        self._learn(backend, given_up)
        text = transcript.text()
        if not ending.thinking and not transcript.has_thought():
            text = after_unopened_thinking(text, request, backend.model)
        return _completion(request, sent, ending, text)

    def _learn(self, backend: Backend, given_up: list[Part]) -> None:
        """For a request that was taken without these parts."""
        if backend.drops_temperature() and "temperature" not in backend.refused:
            backend.refused.add("temperature")
            self._say(f"Warning: {backend.model} takes no `temperature` here, so it is left out.")
        # A schema goes just before JSON mode, so if that was refused, both were.
        guilty = given_up[-2:] if given_up[-1:] == ["JSON mode"] else given_up[-1:]
        if learned := [part for part in guilty if part not in backend.refused]:
            backend.refused.update(learned)
            self._say(
                f"{backend.model} refuses {' and '.join(learned)} in a request, so it is asked another way."
            )

    async def _recorded(
        self, settings: ModelSettings, backend: Backend, request: Request, transcript: Transcript
    ) -> Ending:
        """One request, counted and reported however it ends."""
        call = ModelCall(
            phase=request.phase, model=backend.model, provider=backend.provider, started=time.time()
        )
        ending = Ending()
        try:
            await backend.stream(request, transcript.add, ending)
            ending.has_ended = True
            if ending.withheld:
                raise ModelError(
                    f"The model's reply was filtered or refused ({ending.withheld}). "
                    "Reword the request, or choose another model.",
                    transcript.text() or None,
                    retryable=False,
                )
        except LimitReached:
            ending.truncated = True
        except ModelError as error:
            call.error = str(error)
            raise
        except BaseException as error:
            call.error = f"Stopped by its caller ({describe(error).rstrip(': ')})."
            raise
        finally:
            call.seconds, call.reply, call.cost = time.time() - call.started, transcript.text(), 0
            call.truncated = ending.truncated
            if ending.has_begun or ending.has_ended or transcript.size:
                _estimate_missing(ending, request, "".join(transcript.written))
                self.usage.add(_counted(call, ending, settings, backend))
            if self.on_call:
                call.messages = [pictures.logged(each) for each in request.messages]
                call.tools = request.tools or []
                call.tool_calls = [asdict(each) for each in ending.tool_calls]
                self.on_call(ModelCall.model_validate(redact_value(call.model_dump())))
        return ending if ending.has_ended else Ending(truncated=True, thinking=ending.thinking)


def _name(settings: ModelSettings) -> str:
    return redact(settings.model or settings.url or settings.provider or "the embedded model")


def _may_see(settings: ModelSettings, backend: Backend) -> bool:
    takes_only_text = settings.is_embedded or settings.url.startswith("cli:")
    return not takes_only_text and (backend.sees if settings.vision is None else settings.vision)


def _is_small(backend: Backend) -> bool:
    return 0 < (backend.parameters or 0) < _SMALL_PARAMETERS


def _for_model(request: Request, settings: ModelSettings, backend: Backend) -> Request:
    """A server's limit counts thinking, so it gets one only if the user has set one."""
    temperature = settings.temperature if request.temperature is None else request.temperature
    if temperature is None and request.schema and _is_small(backend):
        temperature = 0  # their plans were measured so
    limit = max(settings.max_tokens, request.max_tokens or 0) if settings.max_tokens else None
    return replace(request, temperature=temperature, max_tokens=limit)


def _completion(request: Request, sent: Request, ending: Ending, text: str) -> Completion:
    if ending.truncated:
        if not text or ending.tool_calls:  # half of a call must not run
            when = "in a tool call" if ending.tool_calls else "while thinking"
            raise ModelError(
                f"The model reached its token limit {when}. "
                "Raise `max_tokens` under [llm] in config.toml, or lower `reasoning`.",
                text or None,
                retryable=False,
            )
        return Completion(text, truncated=True)
    reply = Completion(text, ending.tool_calls, state=ending.state)
    if request.tools and not reply.tool_calls:
        if calls := written.written_calls(text, request.tools):
            return Completion("", calls)
        if not sent.tools:
            written.unwrap(reply)
    return reply


def _estimate_missing(ending: Ending, request: Request, text: str) -> None:
    """A call with no counts, or one that ended before its last counts, still uses up a run's budget."""
    is_counted = ending.has_ended and bool(ending.prompt_tokens or ending.completion_tokens)
    if not ending.prompt_tokens:
        parts = [each.get("tool_calls") for each in request.messages]
        ending.prompt_tokens = sum(map(pictures.tokens_in, request.messages)) + sum(
            count_tokens(as_text(part)) for part in (*parts, request.tools, request.schema) if part
        )
    if not is_counted:
        pieces = [ending.thinking, text, *(call.name + call.arguments for call in ending.tool_calls)]
        ending.completion_tokens = max(ending.completion_tokens, sum(map(count_tokens, pieces)))


def _counted(call: ModelCall, ending: Ending, settings: ModelSettings, backend: Backend) -> Usage:
    """Fills in a call's tokens and cost."""
    call.prompt_tokens, call.completion_tokens = ending.prompt_tokens, ending.completion_tokens
    call.cached_tokens = ending.cached_tokens
    if settings.prices:
        call.cost = settings.prices.of(
            call.prompt_tokens, call.cached_tokens, ending.cache_writes, call.completion_tokens
        )
    else:
        call.cost = backend.estimate(ending) if ending.cost is None else ending.cost
    return Usage(
        prompt_tokens=call.prompt_tokens,
        completion_tokens=call.completion_tokens,
        calls=1,
        cost=call.cost or 0,
        unpriced=int(call.cost is None),
    )
