"""Takes a person through the MCP SDK's OAuth flow, for each hosted server of an agent."""

import asyncio
import os
import select
import shlex
import shutil
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import httpx2
from mcp.client.oauth import (
    Challenge,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
    UserAuth,
    authorize_in_browser,
)
from pydantic import ConfigDict, Field

from switchboard.common.config.agent_file import AgentFile, Section, agent_name, parse_section
from switchboard.common.errors import InputError, Place, SwitchboardError, did_you_mean
from switchboard.common.logins import has_own_key, login_at, logins_dir
from switchboard.common.network import async_client
from switchboard.common.paths import project_dir
from switchboard.common.text import one_line
from switchboard.nodes.dataflow.terminal import has_screen, tell
from switchboard.nodes.dataflow.wiring import Dataflow, Node

_ANSWER_SECONDS = 20
_PERSON_SECONDS = 600
_PING = {"jsonrpc": "2.0", "id": 0, "method": "ping"}


class _Server(Section):
    """What a login needs of a server's settings. The agent checks the rest."""

    model_config = ConfigDict(extra="ignore")

    url: str = ""
    headers: dict[str, str] = Field(default_factory=dict)
    scopes: list[str] = Field(default_factory=list)


def agent_file(name: str) -> AgentFile:
    if name.lower().endswith((".yaml", ".yml")):
        return AgentFile.load(Path(name))
    nodes = Dataflow.of(project_dir()).nodes
    files, elsewhere = {}, set()
    for id, node in nodes.items():
        kind, *words = shlex.split(str(node.get("args") or "")) or [""]
        if kind == "yaml":
            files[id] = project_dir() / " ".join(words)
            if _machine(node) != _machine(nodes.get("router", {})):
                elsewhere.add(id)
    # An agent's message has the name in its file, which its node need not have.
    ids = {agent_name(path): id for id, path in files.items()} | {id: id for id in files}
    if name not in ids:
        raise InputError(f"There is no YAML agent '{name}'. {did_you_mean(name, ids)}".strip())
    if ids[name] in elsewhere:
        raise InputError(
            f"'{name}' runs on another machine. In its folder there, run `switchboard login FILE`."
        )
    return AgentFile.load(files[ids[name]])


def _machine(node: Node) -> object:
    return (node.get("deploy") or {}).get("machine")


async def log_in(file: AgentFile) -> None:
    servers = _servers(file)
    if not servers:
        raise InputError(
            f"'{file.name}' has nothing to log in to: that takes an MCP server with a `url`, "
            "and no Authorization header or password of its own."
        )
    for server in servers:
        try:
            host = httpx2.URL(server.url).netloc.decode()
            auth = login_at(server.url, file.name, server.scopes)
            challenge = await _challenge(server)
            if challenge or await _offers_login(auth):
                await authorize_in_browser(auth, challenge, open_url=_show_link, timeout=_PERSON_SECONDS)
                tell(f"'{file.name}' is logged in to {host}. If it is running, it follows within seconds.")
            else:
                tell(f"{host} asks for no login.")
        except PreRegistrationRequiredError:
            raise SwitchboardError(
                f"{host} lets no new program register. Make a token there, and give it in `headers`."
            ) from None
        except (OAuthError, httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            cause = one_line(str(error)) or type(error).__name__
            raise SwitchboardError(f"'{file.name}' could not log in to {host}: {cause}") from None


async def log_out(file: AgentFile) -> None:
    """Also deletes the tokens of servers that the file no longer names."""
    for server in _servers(file):
        try:
            auth = login_at(server.url, file.name, [])
            if await auth.get_tokens() and not await auth.delete_tokens():
                tell(f"{httpx2.URL(server.url).host} did not revoke the tokens. Withdraw the access there.")
        except OAuthError as error:
            tell(f"A token could not be revoked: {error}. Withdraw the access at its server.")
    with suppress(FileNotFoundError):
        shutil.rmtree(logins_dir(file.name))
    tell(f"'{file.name}' is logged out.")


def _servers(file: AgentFile) -> list[_Server]:
    parts: dict[Place, object] = {
        ("skills", index, "mcp"): skill["mcp"] for index, skill in enumerate(file.skills) if skill.get("mcp")
    }
    if file.driver == "mcp":
        parts["driver_config",] = file.driver_config
    with file.located():
        named = [parse_section(_Server, part, place) for place, part in parts.items()]
    by_url: dict[str, _Server] = {}
    for server in named:
        if server.url and not has_own_key(server.url, server.headers):
            first = by_url.setdefault(server.url, server)
            first.scopes = list(dict.fromkeys(first.scopes + server.scopes))
    return list(by_url.values())


async def _challenge(server: _Server) -> Challenge | None:
    """A server's refusal of a stranger says where to log in, and for which scopes."""
    async with async_client(headers=server.headers, timeout=_ANSWER_SECONDS) as http:
        accept = {"Accept": "application/json, text/event-stream"}
        async with http.stream("POST", server.url, json=_PING, headers=accept) as response:
            return Challenge.from_response(response, server.url)


async def _offers_login(auth: UserAuth) -> bool:
    """Some servers greet anyone, and refuse only a tool's call."""
    try:
        await auth.discover()
    except OAuthUnavailableError:
        raise
    except OAuthError:
        return False
    return True


async def _show_link(start: str) -> None:
    """`start` is on the SDK's loopback listener, and leads to the server's page. The SDK ends this wait."""
    async with async_client() as http:
        link = (await http.get(start)).headers["location"]
        tell(f"Open this link to log in:\n\n{link}\n")
        tell("On another machine, the last page will not load. Paste its address here.")
        if has_screen():  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[start], daemon=True).start()
        while line := await _typed_line():
            with suppress(httpx2.InvalidURL):
                callback = httpx2.URL(start).copy_with(raw_path=httpx2.URL(line.strip()).raw_path)
                if (await http.get(callback)).is_success:
                    return
            tell("That is not the address at which this login ended. Paste all of it.")


async def _typed_line() -> str:
    """Empty at the end of the input. A thread that waited for a line could not be stopped."""
    while not (await asyncio.to_thread(select.select, [sys.stdin], [], [], 0.2))[0]:
        pass
    return os.read(sys.stdin.fileno(), 1 << 16).decode(errors="replace")
