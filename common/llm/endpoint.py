"""One model's address: the way there, and its failures put into words."""

import json
from contextlib import suppress
from typing import Any

import httpx2

from switchboard.common.config.providers import PROVIDERS
from switchboard.common.config.settings import ModelSettings
from switchboard.common.errors import ModelError, did_you_mean
from switchboard.common.llm.chat_stream import regular
from switchboard.common.llm.exchange import RateLimited, Refused, Transient
from switchboard.common.network import AsyncTransport
from switchboard.common.secrets.markers import marker, redact
from switchboard.common.text import one_line

# The library drops a temperature that a model would refuse, and only the body that it sends shows that.
MEANS_TEMPERATURE = "x-switchboard-temperature"  # a header that goes no further than here
_PROBE_SECONDS = 5
_CONNECT_SECONDS = 10


class Endpoint(AsyncTransport):
    """As a transport, it adds the user's headers, query and `extra_body` to whatever a library sends."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings = settings
        self.key = settings.key.strip()
        self.provider = PROVIDERS[settings.provider].name if settings.provider else ""
        self.models: list[str] = []
        self.is_ollama = False
        self.has_missed_temperature = False
        try:
            url = httpx2.URL(settings.url.strip())
            if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 65536:
                raise ValueError
        except (ValueError, httpx2.InvalidURL):
            example = "http://localhost:11434/v1, cli:claude or cli:codex"
            raise self.fatal(
                f"The model's url '{settings.url}' is not valid. Write it like {example}."
            ) from None
        texts = [self.key, *settings.headers, *settings.headers.values()]
        if not all(text.isascii() and text.isprintable() for text in texts):
            raise self.fatal(
                "The model's key or `headers` have characters that none can have. Copy them again."
            )
        self.host, self.query = url.host, url.params
        self.url = str(url.copy_with(path=self._base(url.path), query=None)).rstrip("/")
        self.name = f"{url.scheme}://{url.netloc.decode()}{url.path}".rstrip("/")
        timeout = httpx2.Timeout(settings.timeout, connect=min(settings.timeout, _CONNECT_SECONDS))
        # It follows no redirect, which could take the key to another host.
        self.client = httpx2.AsyncClient(transport=self, trust_env=False, timeout=timeout)

    def _base(self, path: str) -> str:
        path = path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
        if self.provider in ("anthropic", "google"):  # their clients add the version
            return path.removesuffix("/v1").removesuffix("/v1beta")
        if self.provider.startswith("azure") and not path:
            return f"/openai/deployments/{self.settings.model}" if self.query else "/openai/v1"
        return path or "/v1"

    def credentials(self) -> dict[str, str]:
        if self.provider == "anthropic":
            return {"x-api-key": self.key, "anthropic-version": "2023-06-01"}
        if self.provider == "google":
            return {"x-goog-api-key": self.key}
        return {"authorization": f"Bearer {self.key or 'none'}"}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers, body = request.headers.copy(), await request.aread()
        if headers.pop(MEANS_TEMPERATURE, None):
            fields = json.loads(body)
            self.has_missed_temperature |= "temperature" not in fields | fields.get("generationConfig", {})
        if "api-version" in self.query:  # Azure's dated addresses take no bearer key
            headers["api-key"] = self.key
        headers.update(self.settings.headers)
        if body and self.settings.extra_body:
            body = json.dumps(_merged(json.loads(body), self.settings.extra_body)).encode()
            headers["content-length"] = str(len(body))
        url = request.url.copy_merge_params(self.query) if self.query else request.url
        sent = httpx2.Request(
            request.method, url, headers=headers, content=body, extensions=request.extensions
        )
        response = await super().handle_async_request(sent)
        response.request = sent
        if response.status_code != 200 or not url.path.endswith("/chat/completions"):
            return response
        return regular(response)

    async def probe(self, url: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """What the server says about itself, or nothing."""
        timeout = min(_PROBE_SECONDS, self.settings.timeout)
        with suppress(httpx2.HTTPError, ValueError):
            response = await self.client.request(
                "POST" if body else "GET", url, json=body, headers=self.credentials(), timeout=timeout
            )
            if isinstance(found := response.raise_for_status().json(), dict):
                return found
        return {}

    def failure(self, status: int, reason: object, model: str, wait: float | None = None) -> ModelError:
        said = f"(HTTP {status}: {self.quote(reason)})"
        if status in (401, 403):
            problem = "refused the key" if self.key else "needs a key"
            usual = PROVIDERS[self.settings.provider].keys if self.provider else ()
            return self.fatal(
                f"The model at {self.name} {problem} {said}. "
                f"Set `key` under [llm] in config.toml, or {usual[0] if usual else 'SWITCHBOARD_LLM_KEY'}."
            )
        if status in (404, 405) or status < 400:
            return self.fatal(f"{self.name} cannot serve the model '{model}' {said}. {self._finding(model)}")
        if status == 429:
            return RateLimited(f"The model at {self.name} is rate limited {said}.", wait)
        if status in (408, 409) or status >= 500:
            return Transient(f"The model at {self.name} failed {said}. Try again later.", wait)
        return Refused(
            f"The model at {self.name} refused the request {said}. "
            "Check the keys under [llm] in config.toml; if the prompt is too long, lower `context`.",
            retryable=False,
        )

    def _finding(self, model: str) -> str:
        hint = f"{did_you_mean(model, self.models)} " if self.models and model not in self.models else ""
        hint += "Check `model` under [llm] in config.toml or SWITCHBOARD_LLM_MODEL"
        if self.is_ollama:
            return f"{hint}, or run `ollama pull {model}`."
        if self.provider in ("", "openai-chat"):
            return (
                f'{hint}, and `url`, which usually ends in /v1. Some of OpenAI\'s need provider = "openai".'
            )
        return f"{hint}."

    def lost(self, error: BaseException) -> ModelError:
        """For an error of the connection, however a library has wrapped it."""
        while not isinstance(error, httpx2.HTTPError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, httpx2.DecodingError):
            return self.foreign()
        if isinstance(error, httpx2.TimeoutException):
            return Transient(
                f"The model at {self.name} did not answer within {self.settings.timeout:g} s. "
                "Check its server, or raise `timeout` under [llm] in config.toml."
            )
        if isinstance(error, httpx2.RemoteProtocolError | httpx2.ReadError):
            return self.broken(error)
        return Transient(
            f"Cannot reach the model at {self.name}: {self.quote(error)}. Start its "
            "server, or correct `url` under [llm] in config.toml or SWITCHBOARD_LLM_URL."
        )

    def broken(self, reason: object) -> Transient:
        return Transient(f"The reply of the model at {self.name} broke off: {self.quote(reason)}. Try again.")

    def foreign(self) -> ModelError:
        return self.fatal(f"{self.name} does not answer like a model's API. Check `url` under [llm].")

    def fatal(self, message: str) -> ModelError:
        return ModelError(redact(message), retryable=False)

    def quote(self, said: object) -> str:
        """A server's words, which may repeat the key."""
        while isinstance(said, dict) and (inner := said.get("message") or said.get("error")):
            said = inner
        text = str(said) or type(said).__name__
        if len(self.key) >= 8:
            text = text.replace(self.key, marker("key"))
        return one_line(redact(text), 300).rstrip(".")


def _merged(body: Any, extra: Any) -> Any:
    if isinstance(body, dict) and isinstance(extra, dict):
        return body | {name: _merged(body.get(name), value) for name, value in extra.items()}
    return extra
