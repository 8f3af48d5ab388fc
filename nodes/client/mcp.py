"""`/mcp`. The SDK is loaded by the first request, since most dataflows never get one."""

import asyncio
from importlib import import_module

from starlette.types import ASGIApp, Receive, Scope, Send

from switchboard.common import limits
from switchboard.nodes.client.service import Service


class McpEndpoint:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.app: asyncio.Future[ASGIApp] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.app is None:
            self.app = asyncio.get_running_loop().create_future()
            self.task = asyncio.create_task(self.serve(self.app))
        app = await asyncio.shield(self.app)
        await app(scope, receive, send)

    async def serve(self, ready: asyncio.Future[ASGIApp]) -> None:
        try:
            await asyncio.to_thread(import_module, "switchboard.nodes.client.mcp_tools")
        except ImportError as error:
            return ready.set_exception(error)
        from mcp.server.transport_security import TransportSecuritySettings

        from switchboard.nodes.client.mcp_tools import create_server

        server = create_server(self.service)
        app = server.streamable_http_app(
            stateless_http=True,  # so a client outlasts this node's restart
            json_response=True,  # a tool sends nothing before its result, and SSE would copy that twice
            max_request_body_size=limits.REQUEST_BYTES,
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),  # guard.py's
        )
        async with server.session_manager.run():
            ready.set_result(app)
            await asyncio.Future()
