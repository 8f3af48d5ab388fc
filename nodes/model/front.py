"""What callers talk to. It passes one call at a time to llama.cpp, and loads a plan's opening before it."""

import asyncio
import hmac
import json
from contextlib import suppress

import httpx2
from starlette.requests import Request
from starlette.responses import JSONResponse, StreamingResponse
from starlette.types import Receive, Scope, Send

from switchboard.nodes.model.openings import Openings


class Front:
    def __init__(self, llama: httpx2.AsyncClient, openings: Openings, key: str) -> None:
        self._llama = llama
        self._openings = openings
        self._authorization = f"Bearer {key}".encode()
        self._turn = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if not hmac.compare_digest(request.headers.get("authorization", "").encode(), self._authorization):
            return await JSONResponse({"error": {"message": "The key is wrong."}}, 401)(scope, receive, send)
        body = await request.body()
        # A caller that hangs up frees the model at once, even while it is still reading the prompt.
        tasks = [asyncio.ensure_future(each) for each in (self._pass_on(request, body, send), receive())]
        done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        await asyncio.gather(*done)

    async def _pass_on(self, request: Request, body: bytes, send: Send) -> None:
        async with self._turn:
            if request.headers.get("x-switchboard-phase") == "plan":
                with suppress(OSError):  # without the cache, the call is only slower
                    await self._openings.load(json.loads(body)["messages"])
            async with self._llama.stream(request.method, request.url.path, content=body) as reply:
                kind = reply.headers.get("content-type")
                response = StreamingResponse(reply.aiter_bytes(), reply.status_code, media_type=kind)
                await response.stream_response(send)
