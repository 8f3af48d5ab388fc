"""Starts a run without FastAPI's routing and dependency solving, which take half of this node's time for one.

Only a plainly valid call is taken. Any other goes on to the route, which words the refusal.
"""

import re

from pydantic import ValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import StartBody
from switchboard.nodes.client.routes import refusal, reply_with
from switchboard.nodes.client.service import Service

_QUERY = re.compile(rb"(?:wait=([0-9]{1,4}(?:\.[0-9]+)?))?")


class Shortcut:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app = app
        self.service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        starts = scope["path"] == "/api/runs" and scope["method"] == "POST" and b"content-length" in headers
        if not starts or not (query := _QUERY.fullmatch(scope["query_string"])):
            return await self.app(scope, receive, send)
        messages = [await receive()]
        while messages[-1].get("more_body"):
            messages.append(await receive())
        try:
            body = StartBody.model_validate_json(b"".join(each.get("body", b"") for each in messages))
        except ValidationError:

            async def again() -> Message:
                return messages.pop(0) if messages else await receive()

            return await self.app(scope, again, send)
        key = headers.get(b"idempotency-key", b"").decode("latin-1")
        try:
            response = reply_with(await self.service.act_json("start", body, float(query[1] or 0), key))
        except InputError as error:
            response = refusal(error)
        await response(scope, receive, send)
