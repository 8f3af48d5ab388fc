"""The calls under `/v1`."""

import asyncio

from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from switchboard.common.errors import InputError
from switchboard.nodes.client.chat import models
from switchboard.nodes.client.chat.completion import Completion
from switchboard.nodes.client.chat.errors import ChatError, chat_refusal
from switchboard.nodes.client.chat.request import ChatRequest
from switchboard.nodes.client.chat.turns import Turns
from switchboard.nodes.client.operations import json_body
from switchboard.nodes.client.routes import AUTHOR
from switchboard.nodes.client.service import Service

_KEEP_ALIVE_SECONDS = 5


class ChatEndpoint:
    def __init__(self, service: Service) -> None:
        self.project = service.project
        self.turns = Turns(service)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            match request.method, scope["path"].strip("/").split("/", 2)[1:]:
                case "POST", ["chat", "completions"]:
                    return await self._complete(request, send)
                case "GET", ["models"]:
                    listed = await asyncio.to_thread(models.listed, self.project)
                    response = JSONResponse({"object": "list", "data": listed})
                case "GET", ["models", id]:
                    response = JSONResponse(await asyncio.to_thread(models.described, self.project, id))
                case _:
                    known = "The calls are GET /v1/models and POST /v1/chat/completions."
                    raise ChatError(
                        f"There is no {request.method} {scope['path']}. {known}", "unknown_url", 404
                    )
        except InputError as error:
            response = chat_refusal(error)
        await response(scope, receive, send)

    async def _complete(self, request: Request, send: Send) -> None:
        chat, headers = await json_body(request, ChatRequest.model_validate_json), request.headers
        chat.check()
        is_retry = headers.get("x-stainless-retry-count", "0") != "0"  # as OpenAI's own clients say it
        author, key = request.scope[AUTHOR], headers.get("idempotency-key", "")
        with self.turns.taken(chat, author, is_retry, key) as turn:
            run = await self.turns.begin(turn, chat)
            completion = Completion(self.turns, turn, chat, run, f"http://{headers['host']}")
            response: Response | None
            if chat.stream:
                response = EventSourceResponse(completion.frames(), ping=_KEEP_ALIVE_SECONDS, sep="\n")
            else:
                response = await _unless_gone(request, completion)
            if response:
                await response(request.scope, request.receive, send)


async def _unless_gone(request: Request, completion: Completion) -> Response | None:
    """An answer that nobody hears must stay owed."""
    gone = asyncio.ensure_future(request.receive())  # the body is read, so only the end can come
    answer = asyncio.create_task(completion.whole())
    try:
        await asyncio.wait([gone, answer], return_when=asyncio.FIRST_COMPLETED)
        return JSONResponse(answer.result()) if answer.done() else None
    finally:
        gone.cancel()
        answer.cancel()
