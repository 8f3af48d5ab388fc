"""Lets through only requests that carry a token, come from our own origin, and are not too large."""

import asyncio
import hmac
from contextlib import suppress
from ipaddress import ip_address

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.nodes.client.chat.errors import chat_refusal, is_chat
from switchboard.nodes.client.files import UPLOADS
from switchboard.nodes.client.listening import Listening, host_name
from switchboard.nodes.client.routes import AUTHOR, refusal
from switchboard.nodes.client.triggers.routes import HOOKS

_LOOPBACK = (b"127.0.0.1", b"localhost", b"[::1]")
_PRIVATE = ("/api", "/mcp", "/v1", "/openapi.json")
_DRAIN_SECONDS = 10
_TOO_LARGE = "The request is past the limit of {:,} bytes."


class Guard:
    def __init__(self, app: ASGIApp, token: str, mcp_token: str, listening: Listening) -> None:
        """`mcp_token` is for a model to hold, so it opens `/mcp` and `/v1` alone."""
        self.app = app
        self.token = token.encode()
        self.mcp_token = mcp_token.encode()
        self.listening = listening

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        if fault := self._fault(scope, headers):
            status, message = fault
            response = (chat_refusal if is_chat(scope["path"]) else refusal)(
                InputError(message, status=status)
            )
            if status == 401:
                response.headers["WWW-Authenticate"] = "Bearer"
            if status == 413:
                return await _send_and_drain(response, receive, send)
            return await response(scope, receive, send)
        is_chunked = b"transfer-encoding" in headers
        await self.app(scope, _counted(receive, _limit(scope)) if is_chunked else receive, send)

    def _fault(self, scope: Scope, headers: dict[bytes, bytes]) -> tuple[int, str] | None:
        host = headers.get(b"host", b"").lower()
        if not self._is_our_host(host):
            return 403, "The Host header must name this machine's loopback address, or one of [client] hosts."
        if b"origin" in headers and not self._is_our_origin(headers[b"origin"], host):
            return 403, "Requests from another origin are refused."
        is_private = scope["method"] not in ("GET", "HEAD") or scope["path"].startswith(_PRIVATE)
        needs_token = is_private and not _is_delivery(scope)
        if needs_token and (problem := self._identify(scope, headers.get(b"authorization", b""))):
            return 401, problem
        if int(headers.get(b"content-length", 0)) > _limit(scope):
            return 413, _TOO_LARGE.format(_limit(scope))
        return None

    def _is_our_host(self, host: bytes) -> bool:
        """Any port will do, for a tunnel. A name must be ours, or a page could rebind its own to us."""
        if host in _LOOPBACK or host.rpartition(b":")[0] in _LOOPBACK:
            return True
        name = host_name(host.decode("latin-1"))
        if self.listening.address != "127.0.0.1":
            with suppress(ValueError):  # an address cannot be rebound
                ip_address(name)
                return True
        return name in self.listening.hosts

    def _is_our_origin(self, origin: bytes, host: bytes) -> bool:
        """A proxy may have changed the scheme, the port and the Host header."""
        name = host_name(origin.decode("latin-1").partition("://")[2])
        return origin == b"http://" + host or name in self.listening.hosts

    def _identify(self, scope: Scope, authorization: bytes) -> str | None:
        """Notes whose token this is, or else says what is wrong with it."""
        scheme, _, given = authorization.partition(b" ")
        token = given.strip() if scheme.lower() == b"bearer" else b""
        if hmac.compare_digest(token, self.token):
            scope[AUTHOR] = "person"
            return None
        is_for_models = scope["path"] in ("/mcp", "/mcp/") or is_chat(scope["path"])
        if hmac.compare_digest(token, self.mcp_token):
            scope[AUTHOR] = "model"
            return None if is_for_models else "This token opens only /mcp and /v1."
        name = "`mcp_token`" if is_for_models else "the token"
        return f"Send {name} from .switchboard/endpoint.json as `Authorization: Bearer`."


async def _send_and_drain(response: Response, receive: Receive, send: Send) -> None:
    """A sender that is cut off in the middle of its body, as a proxy would be, never reads the answer."""
    await send(
        {"type": "http.response.start", "status": response.status_code, "headers": response.raw_headers}
    )
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            while (await receive()).get("more_body"):
                pass
    await send({"type": "http.response.body"})


def _is_delivery(scope: Scope) -> bool:
    """A webhook checks its own secret."""
    return bool(scope["method"] == "POST" and scope["path"].startswith(HOOKS))


def _limit(scope: Scope) -> int:
    if scope["path"] == UPLOADS:
        return limits.UPLOAD_BYTES
    return limits.HOOK_BYTES if _is_delivery(scope) else limits.REQUEST_BYTES


def _counted(receive: Receive, limit: int) -> Receive:
    size = 0

    async def limited() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise HTTPException(413, _TOO_LARGE.format(limit))
        return message

    return limited
