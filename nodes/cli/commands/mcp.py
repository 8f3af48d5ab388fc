"""Serve Switchboard to an MCP client on standard input and output."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from importlib.metadata import version
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp_types import INTERNAL_ERROR, CallToolRequestParams, CallToolResult, ListToolsResult

from switchboard.common.errors import describe
from switchboard.common.paths import project_dir
from switchboard.nodes.cli.command import command
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import Launcher

T = TypeVar("T")


class Relay:
    """Passes calls on to the client node's `/mcp`.

    It attaches on the first call, not before, since clients allow a handshake only a few seconds.
    """

    def __init__(self, leases: ExitStack) -> None:
        self.launcher = Launcher(project_dir())
        self.leases = leases
        self.attached = False
        self.lock = asyncio.Lock()

    def endpoint(self) -> dict[str, str]:
        if not (self.attached and self.launcher.running()):
            self.leases.close()
            self.leases.enter_context(self.launcher.attached())
            self.attached = True
        self.launcher.api.get(route("status"))  # waits out a node's restart
        return self.launcher.api.endpoint()

    async def forward(self, call: Callable[[Client], Awaitable[T]]) -> T:
        try:
            async with self.lock:
                endpoint = await asyncio.to_thread(self.endpoint)
            headers = {"Authorization": f"Bearer {endpoint['token']}"}
            async with httpx2.AsyncClient(headers=headers, timeout=None, trust_env=False) as http:
                transport = streamable_http_client(f"{endpoint['url']}/mcp", http_client=http)
                async with Client(transport, validate_tool_results=False) as client:
                    return await call(client)
        except Exception as error:
            raise MCPError(INTERNAL_ERROR, describe(error)) from None

    async def list_tools(self, _context: Any, _params: Any) -> ListToolsResult:
        return await self.forward(lambda client: client.list_tools())

    async def call_tool(self, _context: Any, params: CallToolRequestParams) -> CallToolResult:
        return await self.forward(lambda client: client.call_tool(params.name, params.arguments))

    async def serve(self) -> None:
        server: Server[Any] = Server(
            "switchboard",
            version=version("dora-switchboard"),
            on_list_tools=self.list_tools,
            on_call_tool=self.call_tool,
        )
        async with stdio_server() as (read, write):
            await server.run(read, write, server.create_initialization_options())


# A run over MCP works in the project's folder, so a parent's would open more to the model than was meant.
@command(finds_project=False)
def mcp() -> None:
    # A thread blocks on standard input, so a signal must end the process outright. Its lease ends with it.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    with ExitStack() as leases:
        asyncio.run(Relay(leases).serve())
