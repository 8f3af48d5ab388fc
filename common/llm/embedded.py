"""Asking the `model` node for the embedded model.

The node publishes a port and a key. A caller sends the key as a line, and reads lines of `Notice` until one
has the server or an error.
"""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from switchboard.common.errors import ModelError
from switchboard.common.paths import STATE, project_dir
from switchboard.common.protocol.messages import Row

_RESTART_SECONDS = 20
_POLL_SECONDS = 0.1


class Door(Row):
    port: int
    key: str


class Served(Row):
    url: str
    key: str
    model: str
    context: int
    parameters: int
    tools: bool


class Notice(Row):
    status: str = ""
    error: str = ""
    served: Served | None = None


def door_file() -> Path:
    return project_dir() / STATE / "model.json"


async def summon(on_status: Callable[[str], None]) -> Served:
    """Waits until the model is loaded, through a restart of its node too."""
    for _ in range(int(_RESTART_SECONDS / _POLL_SECONDS)):
        with suppress(OSError, ValueError):
            door = Door.model_validate_json(door_file().read_bytes())
            reader, writer = await asyncio.open_connection("127.0.0.1", door.port)
            with closing(writer):
                writer.write(f"{door.key}\n".encode())
                async for line in reader:
                    notice = Notice.model_validate_json(line)
                    if notice.error:
                        raise ModelError(notice.error, retryable=False)
                    if notice.served:
                        return notice.served
                    on_status(notice.status)
        await asyncio.sleep(_POLL_SECONDS)
    raise ModelError(
        "No model endpoint is configured, and no `model` node runs here to serve the embedded one. "
        "Set `url` and `model` under [llm] in config.toml, or add that node to dataflow.yml.",
        retryable=False,
    )
