"""Puts together all that the client node serves."""

from collections.abc import Callable, Coroutine
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Route

from switchboard.common.errors import InputError, dotted
from switchboard.common.text import well_formed
from switchboard.nodes.client import notifications
from switchboard.nodes.client.changes import change_routes
from switchboard.nodes.client.chat.endpoint import ChatEndpoint
from switchboard.nodes.client.files import file_routes
from switchboard.nodes.client.mcp import McpEndpoint
from switchboard.nodes.client.routes import api, refusal
from switchboard.nodes.client.service import Service
from switchboard.nodes.client.start import starting
from switchboard.nodes.client.triggers.registry import Triggers
from switchboard.nodes.client.triggers.routes import trigger_routes
from switchboard.nodes.client.workbench.openapi import complete_description
from switchboard.nodes.client.workbench.routes import workbench

# Each runs for as long as the node does.
BACKGROUND: list[Callable[[Service], Coroutine[Any, Any, None]]] = [notifications.serve]


def create_app(service: Service, triggers: Triggers) -> FastAPI:
    app = FastAPI(title="Switchboard", version=version("dora-switchboard"), docs_url=None, redoc_url=None)
    app.state.service, app.state.triggers = service, triggers
    app.include_router(starting)
    app.include_router(api)
    app.include_router(file_routes)
    app.include_router(change_routes)
    app.include_router(trigger_routes)
    app.router.routes.append(Route("/mcp", McpEndpoint(service)))
    app.router.routes.append(Route("/v1{call:path}", ChatEndpoint(service)))
    app.include_router(workbench)
    complete_description(app)
    for kind in (InputError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _refuse)
    return app


async def _refuse(_request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = () if first["type"] == "json_invalid" else tuple(first["loc"][1:])
        error = InputError(well_formed(f"{dotted(place) or 'body'}: {first['msg']}"))
    elif isinstance(error, HTTPException):
        error = InputError(error.detail, status=422 if error.status_code == 400 else error.status_code)
    assert isinstance(error, InputError)
    return refusal(error)
