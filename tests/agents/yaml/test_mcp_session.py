"""How a session with an MCP server is checked and renewed."""

import asyncio
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from mcp_types import ToolListChangedNotification

from switchboard import StepError
from switchboard.agents.yaml.mcp import session as sessions
from switchboard.agents.yaml.mcp.session import Server, Session
from switchboard.common.process.running_nodes import command_of
from tests.website import Answer

pytest_plugins = ["tests.website", "tests.proxies"]

CONTEXT = SimpleNamespace(progress=print)


class Hosted:
    """An MCP server that forgets its session when `session` is moved on."""

    def __init__(self):
        self.session, self.tools, self.served, self.forgetful = 1, ["echo"], [], False

    def __call__(self, hit):
        if hit.method != "POST" or "id" not in hit.json:
            return Answer(status=202 if hit.method == "POST" else 405)
        method, params = hit.json["method"], hit.json.get("params", {})
        self.session += self.forgetful and method == "tools/call"
        if method != "initialize" and hit.headers.get("mcp-session-id") != str(self.session):
            return Answer(status=404)
        self.served.append(method)
        result = {
            "initialize": {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "hosted", "version": "1"},
            },
            "tools/list": {
                "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in self.tools]
            },
            "tools/call": {"content": [], "structuredContent": params.get("arguments")},
            "ping": {},
        }[method]
        reply = {"jsonrpc": "2.0", "id": hit.json["id"], "result": result}
        return Answer(reply, type="application/json", headers={"mcp-session-id": self.session})


@pytest.fixture(autouse=True)
def own_logins(tmp_path, monkeypatch):
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path))


@pytest.fixture
def hosted(site):
    site["/"] = hosted = Hosted()
    return hosted


def within(url, work):
    async def run():
        session = Session(Server(url=url), "hosted")
        try:
            await session.health()
            return await work(session)
        finally:
            await session.close()

    return asyncio.run(run())


async def check_often(session):
    for _ in range(5):
        await session.health()


def test_calls_that_find_their_session_gone_run_once_each_in_one_new_session(site, hosted):
    async def work(session):
        hosted.session += 1
        return await asyncio.gather(*(session.call("echo", {"n": n}, CONTEXT) for n in range(4)))

    assert [result.structured_content["n"] for result in within(site.url, work)] == [0, 1, 2, 3]
    assert (hosted.served.count("initialize"), hosted.served.count("tools/call")) == (2, 4)


def test_a_server_that_keeps_no_session_fails_the_call(site, hosted):
    hosted.forgetful = True
    with pytest.raises(StepError, match="Session terminated"):
        within(site.url, lambda session: session.call("echo", {}, CONTEXT))
    assert hosted.served.count("initialize") == 2


def test_a_server_here_is_pinged_and_not_listed(site, hosted):
    within(site.url, check_often)
    assert hosted.served == ["initialize", "tools/list", *["ping"] * 5]


def test_a_server_elsewhere_is_reached_by_the_proxy_and_left_alone(proxy, secure_site, monkeypatch):
    monkeypatch.setenv("https_proxy", proxy.url)
    proxy.site, secure_site["/"] = secure_site, (hosted := Hosted())
    within(secure_site.url, check_often)
    assert hosted.served == ["initialize", "tools/list"]


@pytest.mark.parametrize("announced", [True, False])
def test_new_tools_are_found_when_announced_or_after_a_while(site, hosted, announced, monkeypatch):
    async def work(session):
        hosted.tools.append("new")
        if announced:
            await session.client.message_handler(ToolListChangedNotification())
        await session.health()
        return [tool.name for tool in session.tools]

    if not announced:
        monkeypatch.setattr(sessions, "_LIST_SECONDS", 0)
    assert within(site.url, work) == ["echo", "new"]


def test_a_server_of_the_newest_protocol_keeps_its_session_while_it_lives():
    async def run():
        session = Session(
            Server(command=[sys.executable, str(Path(__file__).with_name("toy_server.py"))]), "toy"
        )
        await session.health()
        first = session.client
        await check_often(session)
        kept = session.client is first
        for child in psutil.Process().children():
            if "toy_server.py" in " ".join(command_of(child)):
                child.kill()
        await session.health()
        replaced = session.client not in (first, None)
        await session.close()
        return kept, replaced

    assert asyncio.run(run()) == (True, True)
