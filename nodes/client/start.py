"""`POST /api/runs`, the call that programs make most."""

import json
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from switchboard.common.errors import InputError, dotted
from switchboard.common.protocol.commands import StartBody
from switchboard.nodes.client.routes import Wait, refusal, reply_with
from switchboard.nodes.client.service import Service

T = TypeVar("T")
_WAIT: TypeAdapter[float] = TypeAdapter(Wait)


class Starter:
    """Answers the call ahead of FastAPI, whose layers would double this node's time for a run."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app = app
        self.service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != "/api/runs" or scope["method"] != "POST":
            return await self.app(scope, receive, send)
        try:
            response = reply_with(await self._start(scope, receive))
        except InputError as error:
            response = refusal(error)
        await response(scope, receive, send)

    async def _start(self, scope: Scope, receive: Receive) -> bytes:
        query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
        wait = _valid("wait", _WAIT.validate_python, query.get("wait", 0))
        body = _valid("body", StartBody.model_validate_json, _text(await _body(receive)))
        key = dict(scope["headers"]).get(b"idempotency-key", b"").decode("latin-1")
        return await self.service.act_json("start", body, wait, key)


async def _body(receive: Receive) -> bytes:
    parts = []
    try:
        while (message := await receive())["type"] == "http.request":
            parts.append(message.get("body", b""))
            if not message.get("more_body"):
                return b"".join(parts)
    except HTTPException as error:  # the guard's, for a body that grows too large
        raise InputError(error.detail, status=error.status_code) from None
    raise InputError("body: the connection closed before its end.")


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
