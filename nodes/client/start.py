"""`POST /api/runs`, the call that programs make most."""

import json
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError

from switchboard.common.errors import InputError, dotted
from switchboard.common.protocol.commands import StartBody
from switchboard.common.protocol.views import RunView
from switchboard.nodes.client.routes import Key, Wait, api, reply_with, service_of

T = TypeVar("T")
_WAIT: TypeAdapter[float] = TypeAdapter(Wait)


def add_start_route(app: FastAPI) -> None:
    """On the app itself, since a route of an included router takes longer to find."""
    app.router.add_api_route(
        "/api/runs",
        start_run,
        methods=["POST"],
        response_model=RunView,
        responses=api.responses,
        route_class_override=_StartRoute,
    )


async def start_run(request: Request, body: StartBody, wait: Wait = 0, key: Key = "") -> Response:
    return reply_with(await service_of(request).act_json("start", body, wait, key))


class _StartRoute(APIRoute):
    """Reads the arguments itself: FastAPI's general way takes half of this node's time for a run."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return _handle


async def _handle(request: Request) -> Response:
    wait = _valid("wait", _WAIT.validate_python, request.query_params.get("wait") or 0)
    body = _valid("body", StartBody.model_validate_json, _text(await request.body()))
    return await start_run(request, body, wait, request.headers.get("idempotency-key", ""))


def _text(body: bytes) -> str:
    try:
        return body.decode(json.detect_encoding(body))
    except UnicodeDecodeError:
        raise InputError("body: this is not valid UTF-8 text.") from None


def _valid(name: str, validate: Callable[[Any], T], given: Any) -> T:
    try:
        return validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{dotted(first['loc']) or name}: {first['msg']}") from None
