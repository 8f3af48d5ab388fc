"""Finding out what serves a model, once per process."""

import asyncio
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from switchboard.common.config.settings import ModelSettings
from switchboard.common.errors import ModelError, StepError
from switchboard.common.llm.embedded import summon
from switchboard.common.llm.exchange import Backend, Ending, OnText, Request

if TYPE_CHECKING:
    from switchboard.common.llm.endpoint import Endpoint

_CONTEXT = 32_768  # for a server that does not say
_CLI_CONTEXT = 150_000
_EMBEDDED_SECONDS = 3600  # it serves one call at a time, and its death closes the connection
# A small model can repeat a paragraph until its limit. JSON has to repeat itself, so only prose gets these.
_AGAINST_LOOPS = {
    "dry_multiplier": 0.8,
    "dry_allowed_length": 4,
    "dry_penalty_last_n": 512,
    "repeat_penalty": 1.1,
}
_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "n_ctx")

# A client's connections belong to the loop that made them.
_found: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, asyncio.Task[Backend]]] = WeakKeyDictionary()


class CodingCli:
    """A logged-in `claude` or `codex`."""

    tools = False
    parameters: int | None = None

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.context = settings.context or _CLI_CONTEXT

    async def stream(self, request: Request, on_text: OnText) -> Ending:
        from switchboard.common.llm.coding_cli import complete

        name = self.settings.url.removeprefix("cli:")
        try:
            text, usage = await complete(name, request.messages, request.schema, self.settings.model)
        except StepError as error:
            raise ModelError(str(error), retryable=error.retryable) from None
        on_text(text)
        return Ending(usage=usage)


async def backend_for(settings: ModelSettings, on_status: Callable[[str], None]) -> Backend:
    if settings.url.startswith("cli:"):
        return CodingCli(settings)
    found, key = _found.setdefault(asyncio.get_running_loop(), {}), settings.model_dump_json()
    if key not in found:
        found[key] = asyncio.create_task(
            _remote(settings) if settings.url else _embedded(settings, on_status)
        )
    try:
        return await asyncio.shield(found[key])  # other calls wait for it too
    except ModelError:
        forget(settings)
        raise


def forget(settings: ModelSettings) -> None:
    """After a failure, the server may come back as another."""
    _found.get(asyncio.get_running_loop(), {}).pop(settings.model_dump_json(), None)


def _connect(settings: ModelSettings) -> "Endpoint":
    """Slow, so it runs in a thread."""
    for module in ("switchboard.common.llm.completions", "anyio._backends._asyncio"):
        importlib.import_module(module)
    from switchboard.common.llm.endpoint import Endpoint

    return Endpoint(settings)


async def _embedded(settings: ModelSettings, on_status: Callable[[str], None]) -> Backend:
    served = await summon(on_status)
    timeout = settings.timeout if "timeout" in settings.model_fields_set else _EMBEDDED_SECONDS
    endpoint = await asyncio.to_thread(
        _connect, ModelSettings(url=served.url, key=served.key, timeout=timeout)
    )
    from switchboard.common.llm.completions import Completions

    context = min(served.context, settings.context or served.context)
    backend = Completions(endpoint, served.model, context, served.parameters)
    backend.tools, backend.for_prose = served.tools, _AGAINST_LOOPS
    return backend


async def _remote(settings: ModelSettings) -> Backend:
    endpoint = await asyncio.to_thread(_connect, settings)
    from switchboard.common.llm.completions import Completions
    from switchboard.common.llm.ollama import Ollama

    listed = (await endpoint.probe("/models")).get("data")
    entries = {str(e.get("id")): e for e in listed if isinstance(e, dict)} if isinstance(listed, list) else {}
    endpoint.models = list(entries)
    if not settings.model and len(entries) > 1:
        raise endpoint.fatal(
            f"{endpoint.name} has several models: {', '.join(endpoint.models[:20])}. "
            "Choose one with `model` under [llm] in config.toml, or SWITCHBOARD_LLM_MODEL."
        )
    model = settings.model or next(iter(entries), "default")
    # A server with one model, such as llama.cpp's, answers to any name.
    entry = entries.get(model) or (next(iter(entries.values())) if len(entries) == 1 else {})
    stated = _stated(entry, *_CONTEXT_FIELDS)
    ollama = None if stated else await Ollama.find(endpoint, model)
    return ollama or Completions(
        endpoint, model, settings.context or stated or _CONTEXT, _stated(entry, "n_params")
    )


def _stated(entry: dict[str, Any], *names: str) -> int | None:
    facts = entry | (entry["meta"] if isinstance(entry.get("meta"), dict) else {})
    return next((facts[name] for name in names if isinstance(facts.get(name), int)), None)
