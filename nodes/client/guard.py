"""Lets through only requests that carry a token, come from our own origin, and are not too large."""

import hmac

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.nodes.client.routes import refusal

_LOOPBACK = (b"127.0.0.1", b"localhost", b"[::1]")
_PRIVATE = ("/api", "/mcp", "/openapi.json")
_TOO_LARGE = f"The request is past the limit of {limits.REQUEST_BYTES:,} bytes."


class Guard:
    def __init__(self, app: ASGIApp, token: str, mcp_token: str) -> None:
        """`mcp_token` is for a model to hold, so it opens `/mcp` alone."""
        self.app = app
        self.token = token.encode()
        self.mcp_token = mcp_token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        if fault := self._fault(scope, headers):
            status, message = fault
            response = refusal(InputError(message, status=status))
            if status == 401:
                response.headers["WWW-Authenticate"] = "Bearer"
            return await response(scope, receive, send)
        await self.app(scope, _counted(receive) if b"transfer-encoding" in headers else receive, send)

    def _fault(self, scope: Scope, headers: dict[bytes, bytes]) -> tuple[int, str] | None:
        # Any port will do, for a tunnel. The name must be ours, or a page could rebind its own to this port.
        host = headers.get(b"host", b"").lower()
        if host not in _LOOPBACK and host.rpartition(b":")[0] not in _LOOPBACK:
            return 403, "The Host header must name this machine's loopback address."
        own_origin = b"http://" + host
        if headers.get(b"origin", own_origin) != own_origin:
            return 403, "Requests from another origin are refused."
        is_private = scope["method"] not in ("GET", "HEAD") or scope["path"].startswith(_PRIVATE)
        if is_private and (problem := self._token_problem(scope["path"], headers.get(b"authorization", b""))):
            return 401, problem
        if int(headers.get(b"content-length", 0)) > limits.REQUEST_BYTES:
            return 413, _TOO_LARGE
        return None

    def _token_problem(self, path: str, authorization: bytes) -> str | None:
        scheme, _, given = authorization.partition(b" ")
        token = given.strip() if scheme.lower() == b"bearer" else b""
        if hmac.compare_digest(token, self.token):
            return None
        is_mcp = path in ("/mcp", "/mcp/")
        if hmac.compare_digest(token, self.mcp_token):
            return None if is_mcp else "This token opens only /mcp."
        name = "`mcp_token`" if is_mcp else "the token"
        return f"Send {name} from .switchboard/endpoint.json as `Authorization: Bearer`."


def _counted(receive: Receive) -> Receive:
    size = 0

    async def limited() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limits.REQUEST_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return limited
