"""One URL behind the `openai` client, with its failures put into words. Importing this takes 0.6 s."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from switchboard.common.config.settings import ModelSettings, is_local
from switchboard.common.errors import ModelError, did_you_mean
from switchboard.common.llm.exchange import Refused, Transient
from switchboard.common.secrets.markers import marker, redact
from switchboard.common.text import one_line

_PROBE_SECONDS = 5
_CONNECT_SECONDS = 10
_TOO_LONG = ("context length", "context size", "context window", "context_length", "prompt is too long")


class Endpoint:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.url = settings.url.rstrip("/").removesuffix("/chat/completions")
        try:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
            self.url += "" if parts.path else "/v1"
            self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
            httpx2.URL(self.url)
        except (ValueError, httpx2.InvalidURL):
            example = "http://localhost:11434/v1, cli:claude or cli:codex"
            raise self.fatal(f"The model's url '{self.url}' is not valid. Write it like {example}.") from None
        if not (settings.key.isascii() and settings.key.strip().isprintable()):
            raise self.fatal("The model's key has characters that no key has. Copy it again.")
        self.models: list[str] = []
        local = is_local(self.url)
        self.client = openai.AsyncOpenAI(
            base_url=self.url,
            api_key=settings.key.strip() or "none",  # local servers need none, but the client does
            timeout=httpx2.Timeout(settings.timeout, connect=min(settings.timeout, _CONNECT_SECONDS)),
            max_retries=0,
            http_client=openai.DefaultAsyncHttpxClient(trust_env=not local),  # no proxy reaches loopback
        )

    async def probe(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """What the server says about itself, or nothing."""
        options: Any = {"timeout": min(_PROBE_SECONDS, self.settings.timeout)}
        try:
            if body is None:
                found = await self.client.get(path, cast_to=object, options=options)
            else:
                found = await self.client.post(path, cast_to=object, body=body, options=options)
        except (openai.APIError, ValueError):
            return {}
        return found if isinstance(found, dict) else {}

    @asynccontextmanager
    async def post(
        self, path: str, body: dict[str, Any], phase: str
    ) -> AsyncIterator[openai.AsyncStream[Any]]:
        options: Any = {"headers": {"X-Switchboard-Phase": phase} if phase else {}}
        with self.explained(body["model"]):
            stream = await self.client.post(
                path,
                cast_to=object,
                body=body,
                options=options,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            async with stream:
                yield stream

    @contextmanager
    def explained(self, model: str) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            raise self.status_error(error, model) from None
        except (openai.APITimeoutError, httpx2.TimeoutException):
            raise Transient(
                f"The model at {self.name} did not answer within {self.settings.timeout:g} s. "
                "Check its server, or raise `timeout` under [llm] in config.toml."
            ) from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            raise Transient(
                f"Cannot reach the model at {self.name}: {self.quote(error.__cause__ or error)}. Start its "
                "server, or correct `url` under [llm] in config.toml or SWITCHBOARD_LLM_URL."
            ) from None
        except openai.APIError as error:
            raise self.broken(error.message) from None

    def status_error(self, error: openai.APIStatusError, model: str) -> ModelError:
        body, status = error.body, error.status_code
        reason = self.quote(body.get("message", body) if isinstance(body, dict) else body or error.message)
        said, lower = f"(HTTP {status}: {reason})", reason.lower()
        if status in (401, 403):
            problem = "refused the key" if self.settings.key else "needs a key"
            return self.fatal(
                f"The model at {self.name} {problem} {said}. "
                "Set `key` under [llm] in config.toml, or SWITCHBOARD_LLM_KEY."
            )
        missing = status == 404 or any(
            words in lower for words in ("not exist", "not found", "invalid model")
        )
        if status < 500 and missing and "model" in lower:
            hint = f"{did_you_mean(model, self.models)} " if self.models else ""
            return self.fatal(
                f"{self.name} has no model '{model}' {said}. {hint}Set `model` under [llm] in config.toml "
                f"or SWITCHBOARD_LLM_MODEL; with Ollama, run `ollama pull {model}`."
            )
        if status in (404, 405):
            return self.fatal(
                f"{self.name} has no chat API for model '{model}' {said}. "
                "Check `url`, which usually ends in /v1, and `model` under [llm] in config.toml."
            )
        if status == 413 or any(words in lower for words in _TOO_LONG):
            return self.fatal(
                f"The prompt is too long for the model at {self.name} {said}. "
                "Set `context` under [llm] in config.toml to the model's size, or give it less."
            )
        if status in (408, 409, 429) or status >= 500:
            return Transient(f"The model at {self.name} failed {said}. Try again later.", _pause(error))
        return Refused(f"The model at {self.name} refused the request {said}.", lower)

    def broken(self, reason: object) -> Transient:
        return Transient(f"The reply of the model at {self.name} broke off: {self.quote(reason)}. Try again.")

    def foreign(self) -> ModelError:
        return self.fatal(
            f"{self.name} does not answer like an OpenAI-compatible API. Check `url` under [llm]."
        )

    def fatal(self, message: str) -> ModelError:
        return ModelError(redact(message), retryable=False)

    def quote(self, said: object) -> str:
        """A server's words, which may repeat the key."""
        text = str(said) or type(said).__name__
        if len(key := self.settings.key) >= 8:
            text = text.replace(key, marker("key"))
        return one_line(redact(text), 300).rstrip(".")


def _pause(error: openai.APIStatusError) -> float | None:
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (value := error.response.headers.get(header, "")).isdecimal():
            return int(value) * unit
    return None
