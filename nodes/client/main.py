"""The client node: serves HTTP, starts triggered runs, and passes commands to the router."""

import asyncio
import fcntl
import os
from contextlib import nullcontext
from typing import Any

import uvicorn

from switchboard.common.link import Link, connect, run_node
from switchboard.common.paths import claim, project_dir, state_dir
from switchboard.nodes.client import listening
from switchboard.nodes.client.app import BACKGROUND, create_app
from switchboard.nodes.client.guard import Guard
from switchboard.nodes.client.service import Service
from switchboard.nodes.client.triggers.pipelines import review
from switchboard.nodes.client.triggers.registry import Triggers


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
    settings, triggers = listening.configured(), Triggers(service)
    file = state_dir() / "endpoint.json"
    listener, endpoint = listening.listen(file, settings)
    fcntl.flock(os.open(file, os.O_RDONLY), fcntl.LOCK_EX)  # tells commands that the port in it is ours
    app = Guard(create_app(service, triggers), endpoint["token"], endpoint["mcp_token"], settings)
    options: dict[str, Any] = {
        "lifespan": "off",
        "ws": "none",
        "proxy_headers": False,
        "server_header": False,
    }
    config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_keep_alive=75, **options)
    async with asyncio.TaskGroup() as group:
        work = [_Server(config).serve([listener]), triggers.serve(), *(task(service) for task in BACKGROUND)]
        tasks = [group.create_task(each) for each in work]
        await service.listen()
        for task in tasks:
            task.cancel()
        review(service.project)
