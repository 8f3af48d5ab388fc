"""Puts together all that the client node serves."""

from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from switchboard.common.errors import InputError
from switchboard.nodes.client import notifications
from switchboard.nodes.client.changes import change_routes
from switchboard.nodes.client.chat.endpoint import ChatEndpoint
from switchboard.nodes.client.files import file_routes
from switchboard.nodes.client.mcp import McpEndpoint
from switchboard.nodes.client.routes import api, refusal
from switchboard.nodes.client.service import Service
from switchboard.nodes.client.triggers.registry import Triggers
from switchboard.nodes.client.triggers.routes import trigger_routes
from switchboard.nodes.client.workbench.routes import workbench

# Each runs for as long as the node does.
BACKGROUND: list[Callable[[Service], Coroutine[Any, Any, None]]] = [notifications.serve]
_OPERATIONS = [*api, *file_routes, *change_routes, *trigger_routes, *workbench]


def create_app(service: Service, triggers: Triggers) -> Starlette:
    routes = [
        *(operation.route for operation in _OPERATIONS),
        Route("/mcp", McpEndpoint(service)),
        Route("/v1{call:path}", ChatEndpoint(service)),
        Route("/openapi.json", lambda _: JSONResponse(description())),
    ]
    app = Starlette(routes=routes, exception_handlers={InputError: _refuse, HTTPException: _refuse})
    app.state.service, app.state.triggers = service, triggers
    return app


@cache
def description() -> dict[str, Any]:
    from switchboard.nodes.client.openapi import describe

    return describe(_OPERATIONS)


async def _refuse(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = InputError(error.detail, status=422 if error.status_code == 400 else error.status_code)
    assert isinstance(error, InputError)
    return refusal(error)
