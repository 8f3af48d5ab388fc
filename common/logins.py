"""An agent's OAuth login at a hosted MCP server, which `switchboard login` makes and the agent uses.

The MCP SDK keeps each server's tokens under its exact address, with their expiry and the endpoint that
renews them. It reads them for every request, so processes share a login with no word between them.
"""

from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from mcp.client.oauth import (
    AuthorizationRequiredError,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthUnavailableError,
    ServerSettings,
    StoredTokens,
    StoreKey,
    UserAuth,
)
from pydantic import ValidationError

from switchboard.common.network import async_client
from switchboard.common.paths import state_dir
from switchboard.common.secrets.known import hide
from switchboard.common.text import one_line


def logins_dir(agent: str) -> Path:
    return state_dir() / "logins" / agent


def login_at(url: str, agent: str, scopes: list[str]) -> UserAuth:
    """Signs requests to this address alone, and renews its token. It never opens a browser."""
    app = OAuthApp(
        "Switchboard",
        store=_HidingStore(logins_dir(agent), encryption_key=None),
        server_settings={url: ServerSettings(scopes=scopes or None)},
        http_client_factory=async_client,
    )
    return app.auth(url, user_id=agent)


def has_own_key(url: str, headers: dict[str, str]) -> bool:
    """Whether the agent's file fills the header that a login would replace."""
    return "authorization" in map(str.lower, headers) or "@" in urlsplit(url).netloc


def advice(error: OAuthError, agent: str) -> str:
    """What went wrong with a login, and what mends it."""
    command = f"`switchboard login {agent}`"
    if isinstance(error, OAuthUnavailableError):
        return f"its login cannot be used just now. {error}."
    if not isinstance(error, AuthorizationRequiredError):
        return f"its login does not work. {error}. Run {command}."
    if error.challenge and error.challenge.insufficient_scope:
        wanted = one_line(" ".join(error.challenge.scopes)) or "more"
        return f"it needs the scopes: {wanted}. List all that the agent needs in `scopes`, and run {command}."
    if error.reason == "no_tokens" and error.challenge and not error.challenge.resource_metadata_url:
        return f"it answered HTTP 401. Give it a valid key in `headers`, or run {command}."
    return f"it needs a login. Run {command}."


class _HidingStore(FileOAuthStore):
    """Every token passes here before it is sent, so a server that repeats one shows only a marker."""

    async def get(self, key: StoreKey) -> str | None:
        value = await super().get(key)
        _hide_tokens(key, value)
        return value

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        _hide_tokens(key, value)
        return await super().compare_and_set(key, expected, value, ttl)


def _hide_tokens(key: StoreKey, value: str | None) -> None:
    if key.kind != "tokens" or value is None:
        return
    with suppress(ValidationError):  # the SDK ignores such a value too
        if tokens := StoredTokens.model_validate_json(value).tokens:
            hide(tokens.access_token, "access_token")
            hide(tokens.refresh_token or "", "refresh_token")
