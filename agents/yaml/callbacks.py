"""Where an `http` agent's server reports back. Each step has an address and a token of its own."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from pydantic import Field
from pydantic_core import from_json

from switchboard import StepError
from switchboard.agents.yaml.remote import Url
from switchboard.common import limits
from switchboard.common.config.agent_file import Section
from switchboard.common.errors import SwitchboardError

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response


class CallbackSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(0, ge=0, le=65535)
    url: Url = ""  # how the server reaches this listener, if not by host and port
    heartbeat: float = Field(60, gt=0)  # the longest silence


class Callbacks:
    def __init__(self, settings: CallbackSettings) -> None:
        self.settings = settings
        self.waiting: dict[str, tuple[str, asyncio.Queue[Any]]] = {}
        self.serving: asyncio.Task[None] | None = None

    def listen(self) -> None:
        if self.serving:
            return
        import uvicorn
        from starlette.applications import Starlette
        from starlette.routing import Route

        host, port = self.settings.host, self.settings.port
        try:
            listener = socket.create_server((host, port))
        except OSError as error:
            raise SwitchboardError(f"cannot listen for callbacks on {host}:{port}: {error}") from None
        self.url = self.settings.url.rstrip("/") or f"http://{host}:{listener.getsockname()[1]}"
        app = Starlette(routes=[Route("/{id}", self.receive, methods=["POST"])])
        self.server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=1)
        )
        self.server.capture_signals = nullcontext  # type: ignore[method-assign,assignment]  # signals are dora's
        self.serving = asyncio.create_task(self.server.serve([listener]))

    async def close(self) -> None:
        if self.serving:
            self.server.should_exit = True
            await self.serving

    @contextmanager
    def expecting(self) -> Iterator[tuple[dict[str, Any], AsyncIterator[Any]]]:
        """What to tell the server, and what it then posts."""
        id, token = secrets.token_hex(8), secrets.token_urlsafe(32)
        self.waiting[id] = token, asyncio.Queue()
        try:
            callback = {"url": f"{self.url}/{id}", "token": token, "heartbeat": self.settings.heartbeat}
            yield callback, self.updates(self.waiting[id][1])
        finally:
            del self.waiting[id]

    async def updates(self, queue: asyncio.Queue[Any]) -> AsyncIterator[Any]:
        while True:
            try:
                update = await asyncio.wait_for(queue.get(), self.settings.heartbeat)
            except TimeoutError:
                raise StepError(f"The server sent no heartbeat for {self.settings.heartbeat:g} s.") from None
            yield update

    async def receive(self, request: "Request") -> "Response":
        from starlette.responses import JSONResponse

        if request.path_params["id"] not in self.waiting:
            return JSONResponse({"detail": "No step waits here. Stop the work."}, 410)
        token, queue = self.waiting[request.path_params["id"]]
        if not secrets.compare_digest(
            request.headers.get("authorization", "").encode(), f"Bearer {token}".encode()
        ):
            return JSONResponse({"detail": "Send the step's token as Authorization: Bearer."}, 401)
        body = bytearray()
        async for chunk in request.stream():
            if len(body) + len(chunk) > limits.FETCH_BYTES:
                return JSONResponse({"detail": f"The limit is {limits.FETCH_BYTES:,} bytes."}, 413)
            body += chunk
        try:
            queue.put_nowait(from_json(body or b"{}", allow_inf_nan=False))
        except ValueError as error:
            return JSONResponse({"detail": f"The body is not JSON: {error}."}, 422)
        return JSONResponse({})
