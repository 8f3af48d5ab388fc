"""Finding out what serves a model, once per process."""

import asyncio
import importlib
import threading
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from switchboard.common.config.settings import ModelSettings, load_config
from switchboard.common.errors import InputError, ModelError, StepError
from switchboard.common.llm.embedded import summon
from switchboard.common.llm.exchange import Backend, Ending, OnText, Request, Unavailable

if TYPE_CHECKING:
    from switchboard.common.llm.endpoint import Endpoint
    from switchboard.common.llm.library import Library

_CLI_CONTEXT = 150_000
_LM_STUDIO_CONTEXT = 4096  # what it loads a model with, unless told otherwise
_EMBEDDED_SECONDS = 3600  # it serves one call at a time, and its death closes the connection
_CONTEXT_FIELDS = (
    *("loaded_context_length", "max_model_len", "max_input_tokens", "inputTokenLimit"),
    *("context_length", "context_window", "max_context_length", "n_ctx"),
)

# A client's connections belong to the loop that made them.
_found: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, asyncio.Task[Backend]]] = WeakKeyDictionary()
_importing = threading.Lock()  # two threads that enter a package's cycles at once see half of it


class CodingCli(Backend):
    """A logged-in `claude` or `codex`."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings.url, settings.model, settings.context or _CLI_CONTEXT)
        self.refused.add("tools")

    async def stream(self, request: Request, on_text: OnText, ending: Ending) -> None:
        from switchboard.common.llm.coding_cli import complete

        name = self.provider.removeprefix("cli:")
        try:
            text, usage = await complete(name, request.messages, request.schema, self.model)
        except StepError as error:
            raise Unavailable(str(error), retryable=error.retryable) from None
        ending.prompt_tokens, ending.completion_tokens = usage.prompt_tokens, usage.completion_tokens
        ending.cost = usage.cost or None
        on_text(text)


async def backend_for(settings: ModelSettings, on_status: OnText) -> Backend:
    if settings.url.startswith("cli:"):
        return CodingCli(settings)
    located = _located(settings)
    found, key = _found.setdefault(asyncio.get_running_loop(), {}), located.model_dump_json()
    if key not in found:
        found[key] = asyncio.create_task(_remote(located) if located.url else _embedded(located, on_status))
    try:
        return await asyncio.shield(found[key])  # other calls wait for it too
    except ModelError:
        found.pop(key, None)
        raise


def forget(settings: ModelSettings) -> None:
    """After a failure, the server may come back as another."""
    _found.get(asyncio.get_running_loop(), {}).pop(_located(settings).model_dump_json(), None)


def _located(settings: ModelSettings) -> ModelSettings:
    try:
        return load_config().located(settings) if settings.provider else settings
    except InputError as error:
        raise ModelError(str(error), retryable=False) from None


def _import(module: str) -> None:
    """Slow, so it runs in a thread."""
    with _importing:
        importlib.import_module(f"switchboard.common.llm.{module}")
        importlib.import_module("anyio._backends._asyncio")


def _connect(settings: ModelSettings) -> "Endpoint":
    _import("ollama")
    from switchboard.common.llm.endpoint import Endpoint

    return Endpoint(settings)


def _library(endpoint: "Endpoint", model: str, context: int | None, parameters: int | None) -> "Library":
    _import("library")
    from switchboard.common.llm.library import Library

    with _importing:  # of the provider's own package
        return Library(endpoint, model, context, parameters)


async def _embedded(settings: ModelSettings, on_status: OnText) -> Backend:
    served, _ = await asyncio.gather(summon(on_status), asyncio.to_thread(_import, "library"))
    timeout = settings.timeout if "timeout" in settings.model_fields_set else _EMBEDDED_SECONDS
    there = settings.model_copy(update={"url": served.url, "key": served.key, "timeout": timeout})
    endpoint = await asyncio.to_thread(_connect, there)
    context = min(served.context, settings.context or served.context)
    backend = await asyncio.to_thread(_library, endpoint, served.model, context, served.parameters)
    backend.provider, backend.is_free = "embedded", True
    if not served.tools:
        backend.refused.add("tools")
    return backend


async def _remote(settings: ModelSettings) -> Backend:
    endpoint = await asyncio.to_thread(_connect, settings)
    from switchboard.common.llm.ollama import Ollama

    paths = {"anthropic": "/v1/models?limit=1000", "google": "/v1beta/models?pageSize=1000"}
    entries = await _listed(endpoint, endpoint.url + paths.get(endpoint.provider, "/models"))
    endpoint.models = list(entries)
    if not settings.model and (len(entries) > 1 or (settings.provider and not entries)):
        choices = f"has several models: {', '.join(endpoint.models[:20])}" if entries else "lists no models"
        raise endpoint.fatal(
            f"{endpoint.name} {choices}. "
            "Choose one with `model` under [llm] in config.toml, or SWITCHBOARD_LLM_MODEL."
        )
    model = settings.model or next(iter(entries), "default")
    # A server with one model, such as llama.cpp's, answers to any name.
    entry = entries.get(model) or (next(iter(entries.values())) if len(entries) == 1 else {})
    stated = _stated(entry, *_CONTEXT_FIELDS)
    if not stated and endpoint.provider in ("", "ollama"):
        if ollama := await Ollama.find(endpoint, model):
            return ollama
        in_lm_studio = await _listed(endpoint, f"{endpoint.url.removesuffix('/v1')}/api/v0/models")
        if model in in_lm_studio:
            stated = _stated(in_lm_studio[model], "loaded_context_length") or _LM_STUDIO_CONTEXT
    parameters = _stated(entry, "n_params")
    return await asyncio.to_thread(_library, endpoint, model, settings.context or stated, parameters)


async def _listed(endpoint: "Endpoint", url: str) -> dict[str, dict[str, Any]]:
    """A server's models, by name."""
    listing = await endpoint.probe(url)
    listed = listing.get("data") or listing.get("models")
    entries = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    return {str(each.get("id") or each.get("name", "").removeprefix("models/")): each for each in entries}


def _stated(entry: dict[str, Any], *names: str) -> int | None:
    facts = entry | (entry["meta"] if isinstance(entry.get("meta"), dict) else {})
    return next((facts[name] for name in names if isinstance(facts.get(name), int) and facts[name]), None)
