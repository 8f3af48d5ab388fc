"""Runs llama.cpp on the first model that can be had. Writes `Notice` lines, and ends with its stdin."""

import os
import secrets
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import uvicorn
from pydantic import Field

from switchboard.common.config.settings import Settings, load_config
from switchboard.common.errors import SwitchboardError, describe
from switchboard.common.llm.embedded import Notice, Served
from switchboard.common.network import async_client, sync_client
from switchboard.common.text import one_line
from switchboard.nodes.model.front import Front
from switchboard.nodes.model.openings import Openings
from switchboard.nodes.model.sources import cache_dir, obtain

_PROMPT_CACHE_MIB = 512  # keeps one step's prompt while another uses the model
_MODELS = [
    "Qwen/Qwen2.5-1.5B-Instruct-GGUF:Q4_K_M",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
]


class EmbeddedSettings(Settings):
    models: list[str] = Field(_MODELS, min_length=1)
    context: int = Field(8192, ge=512)
    threads: int | None = Field(None, ge=1)
    idle_seconds: int = Field(600, ge=1)  # after which the model leaves memory until it is next needed


class _Llama(NamedTuple):
    server: object  # it stops when this is dropped
    served: Served
    identity: str  # differs for other weights, and for another llama.cpp


def main() -> None:
    # Libraries print too, so the notices get a descriptor of their own.
    notices = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(2, 1)

    def tell(**fields: Any) -> None:
        notices.write(f"{Notice(**fields).row()}\n")

    threading.Thread(target=_end_with_stdin).start()
    try:
        llama = _start(load_config().section("model", EmbeddedSettings), lambda text: tell(status=text))
    except Exception as error:
        tell(error=describe(error))
        os._exit(1)
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    tell(served=llama.served.model_copy(update={"url": f"http://127.0.0.1:{listener.getsockname()[1]}/v1"}))
    try:
        _serve(llama, listener)
    finally:
        os._exit(1)


def _serve(llama: _Llama, listener: socket.socket) -> None:
    key = llama.served.key
    client = async_client(base_url=llama.served.url, headers=_headers(key), timeout=None)
    front = Front(client, Openings(client, _openings_dir(), llama.identity), key)
    config = uvicorn.Config(front, log_level="warning", lifespan="off", ws="none", timeout_keep_alive=75)
    uvicorn.Server(config).run([listener])


def _headers(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}


def _openings_dir() -> Path:
    return cache_dir() / "openings"


def _end_with_stdin() -> None:
    sys.stdin.buffer.read()
    os._exit(0)


def _start(settings: EmbeddedSettings, say: Callable[[str], None]) -> _Llama:
    problems = []
    for name in settings.models:
        try:
            llama = _load(obtain(name, say), name, settings)
        except Exception as error:
            problems.append(f"{name}: {one_line(describe(error), 200)}")
            say(f"Cannot use {problems[-1]}")
        else:
            say(f"Using the embedded model {name}.")
            return llama
    raise SwitchboardError(
        f"No embedded model can be had. {' '.join(problems)} "
        "List a GGUF file in `models` under [model] in config.toml, or set `url` and `model` under [llm]."
    )


def _load(path: Path, name: str, settings: EmbeddedSettings) -> _Llama:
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
    with suppress(OSError):  # a home that cannot be written only makes the first plan slower
        _openings_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        params.slot_save_path = f"{_openings_dir()}/"
    params.sampling.seed = 0  # a call that is retried after a crash then goes on as it began
    params.sampling.temp = 0.3
    # No penalty on repetition: it counts the prompt, so the model would misquote the names and numbers there.
    params.sampling.samplers = "top_k;top_p;min_p;temperature"
    for cpu in (params.cpuparams, params.cpuparams_batch):
        cpu.n_threads, cpu.poll = settings.threads or _cores(), 0
    try:
        server = xllamacpp.Server(params)
    except RuntimeError:
        raise SwitchboardError("llama.cpp cannot load this file.") from None
    url = server.listening_address
    with sync_client(base_url=url, headers=_headers(key), timeout=60) as http:
        props, meta = http.get("/props").json(), http.get("/v1/models").json()["data"][0]["meta"]
    served = Served(
        url=url,
        key=key,
        model=name,
        context=min(settings.context, meta["n_ctx_train"]),
        parameters=meta["n_params"],
        tools="tools" in props["chat_template"],  # otherwise llama.cpp drops them without a word
    )
    return _Llama(server, served, f"{path} {path.stat().st_mtime_ns} {props['build_info']}")


def _cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, max(2, psutil.cpu_count(logical=False) or allowed))


if __name__ == "__main__":
    main()
