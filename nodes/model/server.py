"""Runs llama.cpp on the first model that can be had. Writes `Notice` lines, and ends with its stdin."""

import os
import secrets
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import psutil
from pydantic import Field

from switchboard.common.config.settings import Settings, load_config
from switchboard.common.errors import SwitchboardError, describe
from switchboard.common.llm.embedded import Notice, Served
from switchboard.common.text import one_line
from switchboard.nodes.model.sources import obtain

_PROMPT_CACHE_MIB = 512  # keeps the planner's prompt while an agent uses the model


class EmbeddedSettings(Settings):
    models: list[str] = Field(
        ["Qwen/Qwen2.5-1.5B-Instruct-GGUF:Q4_K_M", "HuggingFaceTB/SmolLM2-360M-Instruct"], min_length=1
    )
    context: int = Field(8192, ge=512)
    threads: int | None = Field(None, ge=1)
    idle_seconds: int = Field(600, ge=1)  # after which the model leaves memory until it is next needed


def main() -> None:
    # Libraries print too, so the notices get a descriptor of their own.
    notices = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(2, 1)

    def tell(**fields: Any) -> None:
        notices.write(f"{Notice(**fields).row()}\n")

    threading.Thread(target=_end_with_stdin).start()
    try:
        _server, served = _start(
            load_config().section("model", EmbeddedSettings), lambda text: tell(status=text)
        )
    except Exception as error:
        tell(error=describe(error))
        os._exit(1)
    tell(served=served)
    threading.Event().wait()


def _end_with_stdin() -> None:
    sys.stdin.buffer.read()
    os._exit(0)


def _start(settings: EmbeddedSettings, say: Callable[[str], None]) -> tuple[object, Served]:
    problems = []
    for name in settings.models:
        try:
            server, served = _load(obtain(name, say), name, settings)
        except Exception as error:
            problems.append(f"{name}: {one_line(describe(error), 200)}")
            say(f"Cannot use {problems[-1]}")
        else:
            say(f"Using the embedded model {name}.")
            return server, served
    raise SwitchboardError(
        f"No embedded model can be had. {' '.join(problems)} "
        "List a GGUF file in `models` under [model] in config.toml, or set `url` and `model` under [llm]."
    )


def _load(path: Path, name: str, settings: EmbeddedSettings) -> tuple[object, Served]:
    # Threads that spin while they wait were twelve times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    import xllamacpp

    key = secrets.token_urlsafe(32)  # the server lets any web page call it
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames, params.api_keys = ["127.0.0.1"], [key]
    params.ui = params.endpoint_slots = params.warmup = False
    params.n_ctx, params.n_parallel = settings.context, 1
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.sleep_idle_seconds = settings.idle_seconds
    params.verbosity = 1
    params.sampling.seed = 0  # a call that is retried after a crash then goes on as it began
    params.sampling.temp = 0.3
    for cpu in (params.cpuparams, params.cpuparams_batch):
        cpu.n_threads, cpu.poll = settings.threads or _cores(), 0
    try:
        server = xllamacpp.Server(params)
    except RuntimeError:
        raise SwitchboardError("llama.cpp cannot load this file.") from None
    url = server.listening_address
    with httpx.Client(
        base_url=url, headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=60
    ) as http:
        props, meta = http.get("/props").json(), http.get("/v1/models").json()["data"][0]["meta"]
    return server, Served(
        url=f"{url}/v1",
        key=key,
        model=name,
        context=min(settings.context, meta["n_ctx_train"]),
        parameters=meta["n_params"],
        tools="tools" in props["chat_template"],  # otherwise llama.cpp drops them without a word
    )


def _cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, max(2, psutil.cpu_count(logical=False) or allowed))


if __name__ == "__main__":
    main()
