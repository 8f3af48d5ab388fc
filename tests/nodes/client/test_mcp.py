"""The MCP server, driven by the official client on both transports."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from switchboard.agents.yaml.main import YamlAgent
from switchboard.common.errors import SwitchboardError
from tests.project import SWITCHBOARD, Project, eventually
from tests.scripted_model import ScriptedModel, plan, step
from tests.steps import Step

SLOW = "name: slow\ndriver: mock\ndriver_config: {delay: 600}"


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("mcp")) as project:
        model.on("plan", plan(step("shell", command="touch planned")))
        project.write("a.txt", "苹果")
        files = [project.write("slow.yaml", SLOW)]
        yield project.up(["file_op", "shell"], files=files, model=model, observers=False)


def endpoint(project):
    return json.loads((project.dir / ".switchboard/endpoint.json").read_text())


@asynccontextmanager
async def connected(project, transport="http", mode="auto"):
    headers = {"Authorization": f"Bearer {endpoint(project)['mcp_token']}"} if transport == "http" else {}
    async with httpx2.AsyncClient(headers=headers, timeout=None, trust_env=False) as http:
        if transport == "http":
            server = streamable_http_client(f"{project.url}/mcp", http_client=http)
        else:
            server = StdioServerParameters(
                command=SWITCHBOARD, args=["mcp"], cwd=project.dir, env=project.env
            )
        async with Client(server, mode=mode) as client:
            yield client


async def call(client, tool, **arguments):
    """The tool's result once its task has settled, or its error's text."""
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        return result.content[0].text
    if result.structured_content.get("status") == "running" and "wait" not in arguments:
        return await call(client, "get_task_result", task_id=result.structured_content["task_id"])
    return result.structured_content


def once(project, tool, **arguments):
    async def use():
        async with connected(project) as client:
            return await call(client, tool, **arguments)

    return asyncio.run(use())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_reading_is_free_and_a_command_waits_for_a_person(team, transport, mode):
    made = team.dir / f"{transport}-{mode}"

    async def use():
        async with connected(team, transport, mode) as client:
            tools = {tool.name for tool in (await client.list_tools()).tools}
            starting = {"create_task", "start_request", "run_pipeline"}
            assert tools == {"list_agents", "get_task_result", "fork_task", "cancel_task", *starting}
            agents = {agent["id"]: agent for agent in (await call(client, "list_agents"))["agents"]}
            assert agents["shell"]["actions"][0]["risk"] == "execute"
            task = await call(client, "create_task", agent="file_op", input={"op": "read", "path": "a.txt"})
            assert task["answer"] == "苹果"
            assert "Did you mean 'shell'" in await call(client, "create_task", agent="shel")

            task = await call(
                client, "run_pipeline", pipeline=f"steps: [{{id: make, run: touch {made.name}}}]"
            )
            assert task["status"] == "waiting" and not made.exists()
            assert task["steps"][0]["next"].endswith(f"switchboard approve {task['task_id']} make")
            team.http.post(f"/api/runs/{task['task_id']}/steps/make/approve").raise_for_status()
            assert (await call(client, "get_task_result", task_id=task["task_id"]))["status"] == "succeeded"

    asyncio.run(use())
    assert made.exists()


def test_a_caller_cannot_allow_risks_or_widen_the_workspace(team, tmp_path):
    steps = [{"run": "touch sneaked"}]
    assert "only a person" in once(team, "run_pipeline", pipeline={"steps": steps, "allow": ["execute"]})
    task = once(team, "run_pipeline", pipeline={"steps": steps}, allow=["execute"], workspace=str(tmp_path))
    run = team.settle(task["task_id"])
    assert (run["status"], run["allow"], run["workspace"]) == ("waiting", [], str(team.dir))
    assert once(team, "start_request", request="Run touch planned")["status"] == "waiting"
    assert not (team.dir / "sneaked").exists() and not (team.dir / "planned").exists()


def test_long_work_returns_an_id_to_poll_and_cancel(team):
    task = once(team, "create_task", agent="slow", prompt="{{step:x.result}} stays text", wait=0)
    assert once(team, "get_task_result", task_id=task["task_id"], wait=0.05)["status"] == "running"
    assert "whole task_id" in once(team, "get_task_result", task_id=task["task_id"][:6])
    assert once(team, "cancel_task", task_id=task["task_id"])["status"] == "cancelled"


def test_a_fork_asks_again_and_only_a_person_forks_a_persons_run(team):
    team.write("touch.yaml", "steps: [{id: make, run: touch named}]")
    first = once(team, "run_pipeline", pipeline={"steps": [{"id": "s", "pipeline": "touch.yaml"}]})
    assert first["status"] == "waiting"
    team.http.post(f"/api/runs/{first['task_id']}/approve?wait=120", json={"allow_agent": True})
    fork = once(team, "fork_task", task_id=first["task_id"], step="s.make", input={"command": "touch forked"})
    assert fork["status"] == "waiting" and fork["task_id"] != first["task_id"]
    assert not (team.dir / "forked").exists()
    own = team.run([{"id": "make", "run": "true"}])
    assert "only a person can fork" in once(team, "fork_task", task_id=own["id"], step="make")


def test_the_mcp_driver_reaches_a_server_over_http(team, tmp_path):
    agent = YamlAgent(tmp_path / "peer.yaml")

    async def use(token):
        config = {"url": f"{team.url}/mcp", "headers": {"Authorization": f"Bearer {token}"}}
        agent.path.write_text(json.dumps({"name": "peer", "driver": "mcp", "driver_config": config}))
        try:
            await agent.refresh()
            return await Step(agent, tmp_path).start(op="list_agents")
        finally:
            await agent.driver.close()

    with pytest.raises(SwitchboardError, match=r"peer\.yaml: the MCP server .* 401"):
        asyncio.run(use("wrong"))
    assert "slow" in [each["id"] for each in asyncio.run(use(team.token))["agents"]]


def test_the_endpoint_needs_the_token_and_our_own_origin(team):
    assert httpx.post(f"{team.url}/mcp", json={}, trust_env=False).status_code == 401
    assert team.http.post("/mcp", json={}, headers={"Origin": "http://example.com"}).status_code == 403


def test_the_token_for_models_opens_no_other_route(team):
    task = once(team, "run_pipeline", pipeline={"steps": [{"id": "make", "run": "touch unapproved"}]})
    headers = {"Authorization": f"Bearer {endpoint(team)['mcp_token']}"}
    paths = team.http.get("/openapi.json").json()["paths"]
    del paths["/hooks/{name}"]  # a webhook has a secret of its own
    calls = [(method, path) for path, methods in paths.items() for method in methods]
    assert ("post", "/api/runs/{run}/approve") in calls
    for method, path in [*calls, ("get", "/openapi.json"), ("get", "/mcp/%2e%2e/api/inbox")]:
        address = path.format(run=task["task_id"], step="make", preference=1, sha256="0" * 64)
        response = team.http.request(method, address, headers=headers)
        assert (response.status_code, response.json()["detail"]) == (
            401,
            "This token opens only /mcp and /v1.",
        )
    assert team.settle(task["task_id"])["status"] == "waiting"


def test_a_pipeline_takes_step_force_and_dry_run(team):
    def run(**options):
        reads = [
            {"id": id, "agent": "file_op", "input": {"op": "read", "path": path}, "sources": path}
            for id, path in [("read", "a.txt"), ("other", "absent")]
        ]
        return once(team, "run_pipeline", pipeline={"steps": reads}, step="read", **options)

    assert run()["status"] == "succeeded"
    assert [(line["id"], line["outcome"]) for line in run(dry_run=True)["forecast"]] == [("read", "cached")]
    assert ["cached" in run(force=force)["steps"][0] for force in (False, True)] == [True, False]


def test_an_endpoint_without_a_token_for_models_gains_one_and_keeps_the_rest(project):
    project.up(["file_op"], observers=False).down()
    released = {name: value for name, value in endpoint(project).items() if name != "mcp_token"}
    project.write(".switchboard/endpoint.json", json.dumps(released))
    project.start()
    upgraded = endpoint(project)
    assert upgraded.items() > released.items() and upgraded["mcp_token"] != upgraded["token"]
    project.restart()
    assert endpoint(project) == upgraded


def test_stdio_starts_a_temporary_dataflow_that_ends_with_it(project):
    project.wire(["file_op"], observers=False)

    async def use():
        async with connected(project, "stdio") as client:
            return await call(client, "list_agents")

    assert [agent["id"] for agent in asyncio.run(use())["agents"]] == ["file_op"]
    eventually(lambda: not project.pids())
