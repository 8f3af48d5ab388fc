"""Starts or reaches an MCP server, keeps the session with it, and sends it calls."""

import asyncio
import os
import tempfile
from contextlib import AsyncExitStack
from typing import IO, Any, Self

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import (
    CONNECTION_CLOSED,
    CallToolResult,
    Tool,
)
from pydantic import Field, model_validator

from switchboard import Context, StepError
from switchboard.agents.yaml.mcp.schemas import SchemaCheck
from switchboard.agents.yaml.remote import Headers, Url, origin
from switchboard.common import limits
from switchboard.common.config.agent_file import Command, Section
from switchboard.common.config.settings import is_local
from switchboard.common.errors import SwitchboardError, describe
from switchboard.common.paths import project_dir
from switchboard.common.process.guard import guarded
from switchboard.common.secrets.known import child_environment
from switchboard.common.text import one_line

_ANSWER_SECONDS = 20  # a slower start goes on in the background, as when npx first fetches the server
_PAGES = 100


class Server(Section):
    command: Command = Field(default_factory=list)
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str = "."
    url: Url = ""
    headers: Headers = Field(default_factory=dict)
    parallel_writes: bool = False  # the server is safe with several changes at once

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either `command` or `url`.")
        return self


class Session:
    """One session, held by a task of its own, since the SDK must leave it in the task that entered it."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.name = f"the MCP server {origin(server.url) if server.url else server.command[0]}"
        self.tools: list[Tool] = []
        self.schemas = SchemaCheck()
        self.client: Client | None = None
        self.holder: asyncio.Task[None] | None = None
        self.settled = asyncio.Event()
        self.failure = ""
        self.calls = 0

    async def health(self) -> None:
        if self.client and not self.calls:  # a server that is busy with a call may not answer another
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    self.tools = await _list_tools(self.client)
            except Exception:
                if not self.calls:  # one may have begun meanwhile
                    await self.close()
        if self.holder and self.holder.cancelling():
            await asyncio.wait([self.holder])
        if self.holder is None or self.holder.done():
            self.settled.clear()
            self.holder = asyncio.create_task(self.hold())
        try:
            await asyncio.wait_for(self.settled.wait(), _ANSWER_SECONDS)
        except TimeoutError:
            raise SwitchboardError(f"{self.name} has not answered yet.") from None
        if not self.client:
            raise SwitchboardError(f"{self.name} failed: {self.failure}")

    async def close(self) -> None:
        self.client = None
        if self.holder and (self.holder.cancelling() or self.holder.cancel()):
            await asyncio.wait([self.holder])

    async def hold(self) -> None:
        with tempfile.TemporaryFile("a+", errors="replace") as log:
            try:
                async with AsyncExitStack() as stack:
                    client = await stack.enter_async_context(
                        Client(await self.transport(stack, log), cache=None, middleware=[self.schemas])
                    )
                    self.tools = await _list_tools(client)
                    self.client = client
                    self.settled.set()
                    await asyncio.Future()
            except Exception as error:
                size = os.fstat(log.fileno()).st_size
                said = os.pread(log.fileno(), 600, max(0, size - 600)).decode(errors="replace")
                self.failure = f"{describe(error)} {one_line(said, 600)}".strip()
            finally:
                self.client = None
                self.settled.set()

    async def transport(self, stack: AsyncExitStack, log: IO[str]) -> Any:
        server = self.server
        if server.url:
            timeout = httpx2.Timeout(None, connect=_ANSWER_SECONDS)
            http = httpx2.AsyncClient(
                headers=server.headers, timeout=timeout, trust_env=not is_local(server.url)
            )

            async def note(response: httpx2.Response) -> None:  # the SDK's error leaves the status out
                if response.is_error and not self.client:
                    print(f"(HTTP {response.status_code})", file=log, flush=True)

            http.event_hooks["response"].append(note)
            await stack.enter_async_context(http)
            return streamable_http_client(
                server.url, http_client=http, max_sse_event_size=limits.MESSAGE_BYTES
            )
        program, *args = (*server.command, *server.args)
        env = guarded(child_environment() | server.env)
        cwd = project_dir() / os.path.expanduser(server.cwd)
        parameters = StdioServerParameters(command=os.path.expanduser(program), args=args, env=env, cwd=cwd)
        return stdio_client(parameters, log)  # type: ignore[arg-type]

    async def call(self, name: str, arguments: dict[str, Any], ctx: Context) -> CallToolResult:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            ctx.progress(f"{message or f'{progress:g} of {total or 0:g}'}\n")

        if self.client is None:
            await self.health()
        client = self.client
        assert client
        self.calls += 1
        try:
            return await client.call_tool(name, arguments, progress_callback=on_progress)
        except MCPError as error:
            if error.code == CONNECTION_CLOSED and self.client is client and not self.server.url:
                await self.close()  # so that the next call starts the server again
            raise StepError(f"{self.name} failed: {error}") from None
        finally:
            self.calls -= 1


async def _list_tools(client: Client) -> list[Tool]:
    tools, cursor = [], None
    for _ in range(_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise SwitchboardError(f"its list of tools has more than {_PAGES} pages.")
