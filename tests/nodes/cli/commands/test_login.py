"""`switchboard login`, and the agents that use its tokens, against servers built on the MCP SDK."""

import asyncio
import json
import subprocess
import time
from types import SimpleNamespace

import httpx
import pytest

from switchboard import SwitchboardError
from switchboard.agents.yaml.mcp.session import Server, Session
from tests.hosted_mcp import hosted_mcp
from tests.project import PATIENCE, eventually
from tests.website import Answer

pytest_plugins = ["tests.website"]

WHOAMI = [{"agent": "notes", "input": {"op": "whoami"}}]
ADVICE = "it needs a login. Run `switchboard login notes`."


@pytest.fixture
def hosted():
    with hosted_mcp() as accounts:
        yield accounts


@pytest.fixture(autouse=True)
def without_a_screen(project, monkeypatch):
    project.env |= {"DISPLAY": "", "WAYLAND_DISPLAY": "", "BROWSER": ""}
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(project.dir))


def write_agent(project, **server):
    return project.write(
        "notes.yaml", json.dumps({"name": "notes", "driver": "mcp", "driver_config": server})
    )


def log_in(project, agent="notes.yaml", pastes=False):
    """Plays the person and the browser. Returns the exit code and what was said after the link."""
    login = project.spawn("login", agent, stdin=subprocess.PIPE if pastes else subprocess.DEVNULL)
    link = next(line for line in login.stderr if line.startswith("http://127.0.0.1:")).strip()
    page = httpx.get(link, follow_redirects=not pastes, trust_env=False)
    if pastes:
        print("not the address", file=login.stdin, flush=True)
        next(line for line in login.stderr if "Paste all of it" in line)
        print(f" {page.headers['location']}\r", file=login.stdin, flush=True)
    return login.wait(PATIENCE), login.stderr.read()


def whoami(agent="notes", **server):
    """One call in a new session, which knows only what is on the disk."""

    async def call():
        session = Session(Server(**server), agent)
        try:
            return (await session.call("whoami", {}, SimpleNamespace(progress=print))).content[0].text
        finally:
            await session.close()

    return asyncio.run(call())


def test_a_running_agent_follows_its_login_through_refreshes_a_restart_and_a_logout(project, hosted):
    def works():
        return project.run(WHOAMI)["status"] == "succeeded"

    project.up(files=[write_agent(project, url=hosted.url)])
    assert ADVICE in project.cli("run", project.write("p.yaml", json.dumps({"steps": WHOAMI}))).stderr
    assert log_in(project, "notes")[0] == 0
    eventually(works)
    assert hosted.grants == ["code"]

    hosted.access.clear()
    run = project.run(WHOAMI)
    assert hosted.grants == ["code", "refresh"]
    assert run["answer"].startswith("You are [redacted:access_token")

    project.down()
    hosted.access.clear()
    project.start()
    assert works() and hosted.grants == ["code", "refresh", "refresh"]

    tokens = [token.encode() for token in (*hosted.presented, *hosted.refresh)]
    files = [path for path in project.dir.rglob("*") if path.is_file()]
    holders = [path for path in files if any(token in path.read_bytes() for token in tokens)]
    assert {path.name.split(".")[0] for path in holders} == {"oauth", "private"}
    assert {path.stat().st_mode & 0o777 for path in holders} == {0o600}

    assert project.cli("login", "notes", "--logout").returncode == 0
    assert not hosted.refresh
    assert ADVICE in project.run(WHOAMI)["error"]


def test_a_pasted_login_is_renewed_when_it_expires_and_serves_one_agent_at_one_address(project, hosted):
    skills = [{"mcp": {"url": hosted.url}, "name": name} for name in ("whoami", "another")]
    project.write("notes.yaml", json.dumps({"name": "notes", "skills": skills}))
    hosted.lifetime = 1
    assert log_in(project, pastes=True)[0] == 0
    [expired], hosted.lifetime = hosted.access, 3600
    time.sleep(1)
    assert whoami(url=hosted.url).startswith("You are ")
    assert hosted.grants == ["code", "refresh"] and expired not in hosted.presented

    with hosted_mcp() as other, pytest.raises(SwitchboardError, match=ADVICE):
        whoami(url=other.url)
    assert not other.presented
    with pytest.raises(SwitchboardError, match="switchboard login stranger"):
        whoami("stranger", url=hosted.url)

    hosted.access.clear()
    hosted.refresh.clear()
    with pytest.raises(SwitchboardError, match=ADVICE):
        whoami(url=hosted.url)


def test_a_login_that_grants_too_little_names_the_scopes_to_add(project):
    with hosted_mcp(needs=["notes", "admin"]) as hosted:
        write_agent(project, url=hosted.url, scopes=["notes"])
        assert log_in(project)[0] == 0
        with pytest.raises(SwitchboardError, match=r"scopes: notes admin\. List all .* in `scopes`"):
            whoami(url=hosted.url)


def test_a_key_in_the_agents_file_is_sent_as_it_is(project, hosted):
    server = {"url": hosted.url, "headers": {"authorization": "Bearer made-up-key"}}
    with pytest.raises(SwitchboardError, match="HTTP 401"):
        whoami(**server)
    assert set(hosted.presented) == {"made-up-key"}
    assert "nothing to log in to" in project.cli("login", write_agent(project, **server)).stderr


def test_a_login_that_is_declined_fails(project, hosted):
    hosted.refuses = True
    write_agent(project, url=hosted.url)
    code, said = log_in(project)
    assert code == 1 and "access_denied" in said and not hosted.grants


@pytest.mark.parametrize(
    ("kind", "code", "said"),
    [({"registers": False}, 1, "give it in `headers`"), ({"is_open": True}, 0, "asks for no login")],
)
def test_a_server_with_no_login_for_us_is_explained(project, kind, code, said):
    with hosted_mcp(**kind) as hosted:
        done = project.cli("login", write_agent(project, url=hosted.url))
    assert done.returncode == code and said in done.stderr


def test_a_server_that_only_wants_a_key_is_not_said_to_need_a_login(site):
    site["/"] = Answer(status=401)
    with pytest.raises(SwitchboardError, match=r"HTTP 401\. Give it a valid key in `headers`"):
        whoami(url=site.url, headers={"X-Api-Key": "made-up-key"})


def test_an_agent_that_is_unknown_or_on_another_machine_is_refused(project):
    project.wire(files=[(write_agent(project, command="server"), {"deploy": {"machine": "far"}})])
    assert "runs on another machine" in project.cli("login", "notes").stderr
    assert "There is no YAML agent 'note'. Did you mean 'notes'?" in project.cli("login", "note").stderr
