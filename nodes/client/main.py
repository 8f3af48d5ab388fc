"""The client node: serves HTTP on loopback, and passes commands to the router."""

import asyncio
import fcntl
import json
import os
import secrets
import socket
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvicorn

from switchboard.common.link import Link, connect, run_node
from switchboard.common.paths import claim, project_dir, state_dir, write_atomic
from switchboard.nodes.client.app import BACKGROUND, create_app
from switchboard.nodes.client.guard import Guard
from switchboard.nodes.client.service import Service
from switchboard.nodes.client.start import Starter
from switchboard.nodes.client.triggers.schedules import review


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()  # dora says when to stop


def main() -> None:
    run_node(serve(connect()))


async def serve(link: Link) -> None:
    if not claim("client"):
        return
    service = Service(link, project_dir())
    service.history.last_offset()  # a corrupt journal ends the node here, in plain words
    review(service.project)
    file = state_dir() / "endpoint.json"
    listener, endpoint = _listen(file)
    fcntl.flock(os.open(file, os.O_RDONLY), fcntl.LOCK_EX)  # tells commands that the port in it is ours
    app = Guard(Starter(create_app(service)), endpoint["token"], endpoint["mcp_token"])
    options: dict[str, Any] = {
        "lifespan": "off",
        "ws": "none",
        "proxy_headers": False,
        "server_header": False,
    }
    config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_keep_alive=75, **options)
    async with asyncio.TaskGroup() as group:
        work = [_Server(config).serve([listener]), *(task(service) for task in BACKGROUND)]
        tasks = [group.create_task(each) for each in work]
        await service.listen()
        for task in tasks:
            task.cancel()
        review(service.project)


def _listen(file: Path) -> tuple[socket.socket, dict[str, str]]:
    """Keeps the port and the tokens that callers have, unless the port is taken or the project is a copy."""
    here = str(project_dir().resolve())
    listener, kept = _as_before(file, here) or (_socket(0), {})
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    tokens = {name: kept.get(name) or secrets.token_urlsafe(32) for name in ("token", "mcp_token")}
    endpoint = {"url": url, **tokens, "project": here}
    if endpoint != kept:
        write_atomic(file, json.dumps(endpoint).encode())
    return listener, endpoint


def _as_before(file: Path, project: str) -> tuple[socket.socket, dict[str, str]] | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        known = json.loads(file.read_bytes())
        if known["project"] == project:
            return _socket(urlsplit(known["url"]).port), known
    return None


def _socket(port: int | None) -> socket.socket:
    listener = socket.create_server(("127.0.0.1", port or 0), backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
