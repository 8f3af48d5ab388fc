"""`POST /api/runs`, the call that programs make most."""

import json
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from fastapi import APIRouter, FastAPI, Request, Response
from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from switchboard.common.errors import InputError, dotted
from switchboard.common.protocol.commands import StartBody
from switchboard.common.protocol.views import RunView
from switchboard.nodes.client.routes import Key, Wait, api, refusal, reply_with, service_of

T = TypeVar("T")
_WAIT: TypeAdapter[float] = TypeAdapter(Wait)


starting = APIRouter(responses=api.responses)


@starting.post("/api/runs", response_model=RunView)
async def start_run(request: Request, body: StartBody, wait: Wait = 0, key: Key = "") -> Response:
    return reply_with(await service_of(request).act_json("start", body, wait, key))


class Starter:
    """Takes the call straight to `start_run`. FastAPI's layers would double this node's time for a run."""

    def __init__(self, app: FastAPI) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != "/api/runs" or scope["method"] != "POST":
            return await self.app(scope, receive, send)
        scope["app"] = self.app
        request = Request(scope, receive)
        try:
            query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
            wait = _valid("wait", _WAIT.validate_python, query.get("wait", 0))
            body = await json_body(request, StartBody.model_validate_json)
            response = await start_run(request, body, wait, request.headers.get("idempotency-key", ""))
        except InputError as error:
            response = refusal(error)
        await response(scope, receive, send)


async def json_body(request: Request, validate: Callable[[str], T]) -> T:
    """Whatever its `Content-Type` says."""
    try:
        body = await request.body()
        text = body.decode(json.detect_encoding(body))
    except HTTPException as error:  # the guard's, for a body that grows too large
        raise InputError(error.detail, status=error.status_code) from None
    except ClientDisconnect:
        raise InputError("body: the connection closed before its end.") from None
    except UnicodeDecodeError:
        raise InputError("body: this is not valid UTF-8 text.") from None
    return _valid("body", validate, text)


def _valid(name: str, validate: Callable[[Any], T], given: Any) -> T:
    try:
        return validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{dotted(first['loc']) or name}: {first['msg']}") from None
