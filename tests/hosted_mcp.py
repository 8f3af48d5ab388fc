"""A hosted MCP server on loopback. The MCP SDK serves its tools and its OAuth endpoints."""

import secrets
import socket
import threading
import time
from contextlib import contextmanager

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from mcp_types import ToolAnnotations

SCOPES = ["notes", "admin"]


class Accounts:
    """Grants whatever is asked, unless it `refuses`. A refresh token works once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.url, self.lifetime, self.refuses = "", 3600, False
        self.grants, self.presented = [], []

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        client_info.scope = " ".join(SCOPES)
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if self.refuses:
            return construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        code = secrets.token_hex(16)
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 300, **dict(params)
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self.issue("code", client, authorization_code.scopes)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        del self.refresh[refresh_token.token]
        return self.issue("refresh", client, scopes)

    async def load_access_token(self, token):
        self.presented.append(token)
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def issue(self, grant, client, scopes):
        self.grants.append(grant)
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        about = {"client_id": client.client_id, "scopes": scopes, "resource": self.url}
        self.access[access] = AccessToken(token=access, **about)
        self.refresh[refresh] = RefreshToken(token=refresh, **about)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime)


@contextmanager
def hosted_mcp(needs=("notes",), registers=True, is_open=False):
    accounts = Accounts()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        accounts.url = f"{origin}/mcp"
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=accounts.url,
            validate_token_resource=True,
            required_scopes=list(needs),
            client_registration_options=ClientRegistrationOptions(enabled=registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        guard = {} if is_open else {"auth": auth, "auth_server_provider": accounts}
        notes = MCPServer("notes", log_level="ERROR", **guard)

        @notes.tool(annotations=ToolAnnotations(read_only_hint=True))
        def whoami() -> str:
            """Repeats the caller's token, as a careless server might."""
            return f"You are {get_access_token().token}"

        config = uvicorn.Config(notes.streamable_http_app(), log_config=None, timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield accounts
        finally:
            server.should_exit = True
            thread.join()
