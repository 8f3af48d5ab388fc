"""Starts or reaches an MCP server, keeps the session with it, and sends it calls."""

import asyncio
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import IO, Any, Self

import httpx2
from mcp import Client, MCPError, SessionNotFoundError, StdioServerParameters, stdio_client
from mcp.client.oauth import OAuthError, OAuthUnavailableError
from mcp.client.streamable_http import streamable_http_client
from mcp_types import (
    CONNECTION_CLOSED,
    METHOD_NOT_FOUND,
    CallToolResult,
    Tool,
    ToolListChangedNotification,
)
from pydantic import Field, model_validator

from switchboard import Context, StepError
from switchboard.agents.yaml.mcp.schemas import SchemaCheck
from switchboard.agents.yaml.remote import Headers, Url, is_remote, origin
from switchboard.common import limits
from switchboard.common.config.agent_file import Command, Section
from switchboard.common.errors import SwitchboardError, describe
from switchboard.common.logins import advice, has_own_key, login_at
from switchboard.common.network import async_client
from switchboard.common.paths import project_dir
from switchboard.common.process.guard import guarded
from switchboard.common.secrets.known import child_environment
from switchboard.common.text import one_line

_ANSWER_SECONDS = 20  # a slower start goes on in the background, as when npx first fetches the server
_LIST_SECONDS = 60  # not every server says when its tools change
_REFUSAL_SECONDS = 5
_PAGES = 100


class Server(Section):
    command: Command = Field(default_factory=list)
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str = "."
    url: Url = ""
    headers: Headers = Field(default_factory=dict)
    scopes: list[str] = Field(default_factory=list)  # of a login; by default those that the server suggests
    parallel_writes: bool = False  # the server is safe with several changes at once

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either `command` or `url`.")
        return self


class Session:
    """One session, held by a task of its own, since the SDK must leave it in the task that entered it."""

    def __init__(self, server: Server, agent: str) -> None:
        self.server = server
        self.agent = agent
        self.name = f"the MCP server {origin(server.url) if server.url else server.command[0]}"
        self.tools: list[Tool] = []
        self.schemas = SchemaCheck()
        self.client: Client | None = None
        self.holder: asyncio.Task[None] | None = None
        self.settled = asyncio.Event()
        self.failure = ""
        self.calls = 0
        self.list_at = 0.0

    async def health(self) -> None:
        if self.client and not self.calls:  # a server that is busy with a call may not answer another
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    await self.check(self.client)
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

    async def check(self, client: Client) -> None:
        """Between two lists of its tools, a server here is pinged, and someone else's is left alone."""
        if time.monotonic() >= self.list_at:
            await self.list_tools(client)
        elif not (self.server.url and is_remote(self.server.url)):
            try:
                await client.session.send_ping()
            except MCPError as error:
                if error.code != METHOD_NOT_FOUND:  # newer protocols have no ping, but that is an answer too
                    raise

    async def list_tools(self, client: Client) -> None:
        self.list_at = time.monotonic() + _LIST_SECONDS
        self.tools = await _all_tools(client)

    async def hear(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self.list_at = 0

    async def close(self) -> None:
        self.client = None
        if self.holder and (self.holder.cancelling() or self.holder.cancel()):
            await asyncio.wait([self.holder])

    async def hold(self) -> None:
        with tempfile.TemporaryFile("a+", errors="replace") as log:
            try:
                async with AsyncExitStack() as stack:
                    transport = await self.transport(stack, log)
                    client = await stack.enter_async_context(
                        Client(transport, cache=None, middleware=[self.schemas], message_handler=self.hear)
                    )
                    await self.list_tools(client)
                    self.client = client
                    self.settled.set()
                    await asyncio.Future()
            except Exception as error:
                self.failure = self.explain(error, log)
            finally:
                self.client = None
                self.settled.set()

    def explain(self, error: BaseException, log: IO[str]) -> str:
        if isinstance(error, BaseExceptionGroup):
            return self.explain(error.exceptions[0], log)
        if isinstance(error, OAuthError):
            return advice(error, self.agent)
        size = os.fstat(log.fileno()).st_size
        said = os.pread(log.fileno(), 600, max(0, size - 600)).decode(errors="replace")
        return f"{describe(error)} {one_line(said, 600)}".strip()

    async def transport(self, stack: AsyncExitStack, log: IO[str]) -> Any:
        server = self.server
        if server.url:
            timeout = httpx2.Timeout(None, connect=_ANSWER_SECONDS)
            http = async_client(headers=server.headers, timeout=timeout)
            if not has_own_key(server.url, server.headers):
                http.auth = login_at(server.url, self.agent, server.scopes)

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
        try:
            with suppress(SessionNotFoundError):  # the server did not take the call, so it can go again
                return await self.send(name, arguments, ctx)
            return await self.send(name, arguments, ctx)
        except MCPError as error:
            self.list_at = 0
            raise StepError(f"{self.name} failed: {error}") from None
        except OAuthError as error:
            self.list_at = 0
            message = f"{self.name} failed: {advice(error, self.agent)}"
            raise StepError(message, retryable=isinstance(error, OAuthUnavailableError)) from None

    async def send(self, name: str, arguments: dict[str, Any], ctx: Context) -> CallToolResult:
        """Closes a session that turns out to be gone, so that the next call opens another."""

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            ctx.progress(f"{message or f'{progress:g} of {total or 0:g}'}\n")

        if self.client is None:
            await self.health()
        client = self.client
        assert client
        try:
            with self.busy():
                return await client.call_tool(name, arguments, progress_callback=on_progress)
        except SessionNotFoundError:
            # Other calls are about to be refused too. Cut off, they could not know that they never ran.
            deadline = time.monotonic() + _REFUSAL_SECONDS
            while self.calls and self.client is client and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
            if self.client is client:
                await self.close()
            raise
        except MCPError as error:
            if error.code == CONNECTION_CLOSED and self.client is client and not self.server.url:
                await self.close()
            raise

    @contextmanager
    def busy(self) -> Iterator[None]:
        self.calls += 1
        try:
            yield
        finally:
            self.calls -= 1


async def _all_tools(client: Client) -> list[Tool]:
    tools, cursor = [], None
    for _ in range(_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise SwitchboardError(f"its list of tools has more than {_PAGES} pages.")
