"""The drivers and the MCP server against the real programs, each on a loopback model."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from tests.external import programs
from tests.external.programs import KEY, NODE_BIN, isolated, serving
from tests.external.vendor_model import Call, VendorModel
from tests.ports import free_port
from tests.project import SWITCHBOARD, Project, eventually
from tests.scripted_model import Reply, ScriptedModel

pytestmark = pytest.mark.external

PATCH = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {0}\n+hello\n*** End Patch\nEOF"
WRITES = {
    "claude": lambda path: Call("Write", {"file_path": str(path), "content": "hello\n"}),
    "codex": lambda path: Call("exec_command", {"cmd": PATCH.format(path.name)}),
}
each_cli = pytest.mark.parametrize("name", WRITES)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    home, ports = tmp_path_factory.mktemp("home"), {"claw": free_port()}
    with VendorModel() as vendor, Project(tmp_path_factory.mktemp("project")) as project:
        for name in WRITES:  # ahead of any other copy on PATH
            getattr(programs, name)(home, vendor)
        project.env["PATH"] = f"{home}/bin:{programs.PATH}"
        subprocess.run(["git", "init", "-q"], cwd=project.dir, check=True)
        project.write("a.txt", "apples")
        project.write("config.toml", '[llm]\nurl = "cli:claude"')
        project.write(".env", f"CLAW_TOKEN={KEY}")
        claw = f"url: 'http://127.0.0.1:{ports['claw']}'"
        project.write(
            "team/claw.yaml",
            f"name: claw\ndriver: openclaw\ndriver_config: {{{claw}, token: '${{CLAW_TOKEN}}'}}",
        )
        args = '["--tools=Bash,Read,Edit,Write,Grep,Glob", "--allowedTools=Bash(expr *)"]'
        project.write("team/tester.yaml", f"name: tester\ndriver: claude\ndriver_config: {{args: {args}}}")
        project.wire(["file_op"], observers=False)
        assert project.cli("add", "claude", "codex", "team").returncode == 0
        yield SimpleNamespace(project=project.start(), vendor=vendor, home=home, **ports)


def ask(world, agent, prompt="Go.", **fields):
    return world.project.run([{"id": "job", "agent": agent, "prompt": prompt, **fields}])


def error_of(world, name):
    return next(
        agent["error"] for agent in world.project.http.get("/api/agents").json() if agent["id"] == name
    )


@each_cli
def test_a_cli_edits_and_reports(world, name):
    world.vendor.say(WRITES[name](world.project.dir / f"{name}.txt"), "Wrote it.\nDECISION: Say hello.")
    run = ask(world, name, access="write", model="chosen-model")
    assert run["status"] == "succeeded", run["error"]
    assert run["answer"]["files"] == [f"{name}.txt"] and "+hello" in run["answer"]["diff"]
    assert {(entry["kind"], entry["text"]) for entry in run["state"]} == {
        ("decision", "Say hello."),
        ("artifactRef", f"{name}.txt"),
    }
    assert run["usage"]["total_tokens"] == 36 and world.vendor.requests[0]["model"] == "chosen-model"
    assert f"{name}.txt" in world.project.http.get(f"/api/runs/{run['id']}/steps/job/output").text


@each_cli
def test_a_cli_cannot_edit_by_default_and_its_claim_is_not_believed(world, name):
    world.vendor.say(WRITES[name](path := world.project.dir / "refused.txt"), "Wrote it.")
    run = ask(world, name)
    assert run["status"] == "failed" and "access: write" in run["error"] and not path.exists()


@each_cli
def test_a_cli_whose_model_fails_fails_its_step(world, name):
    world.vendor.say(400)
    run = ask(world, name)
    assert run["status"] == "failed" and "out to lunch" in run["error"]


@each_cli
def test_a_cli_serves_as_the_planners_model(world, name):
    world.project.write("config.toml", f'[llm]\nurl = "cli:{name}"')
    world.vendor.say('```json\n{"steps": [{"do": "file_op.read", "path": "a.txt"}]}\n```', "It says apples.")
    run = world.project.run("Read a.txt")
    assert run["status"] == "succeeded" and run["steps"][0]["result"] == "apples"
    assert {tool["name"] for tool in world.vendor.requests[0].get("tools", [])} <= {"message_user"}


@pytest.mark.parametrize("access", ["read", "write"])
def test_a_mention_in_a_prompt_reads_nothing_outside_the_workspace(world, access):
    (outside := world.home / "outside.txt").write_text("canary-in-the-home")
    world.vendor.say("Fine.")
    assert ask(world, "claude", f"See @{outside}", access=access)["status"] == "succeeded"
    assert "canary-in-the-home" not in world.vendor.heard


def test_args_let_claude_code_run_a_command(world):
    world.vendor.say(Call("Bash", {"command": "expr 6000 '*' 7"}), "Done.")
    assert ask(world, "tester", access="write")["status"] == "succeeded"
    assert "42000" in world.vendor.heard


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_claude_code_calls_our_mcp_tool(world, transport):
    project = world.project
    server = {
        "http": {"url": f"{project.url}/mcp", "headers": {"Authorization": f"Bearer {project.token}"}},
        "stdio": {"command": SWITCHBOARD, "args": ["mcp"], "env": {"SWITCHBOARD_PROJECT": str(project.dir)}},
    }[transport]
    config = json.dumps({"mcpServers": {"switchboard": server | {"type": transport}}})
    tool = "mcp__switchboard__create_task"
    world.vendor.say(Call(tool, {"agent": "file_op", "input": {"op": "read", "path": "a.txt"}}), "Done.")
    argv = [
        world.home / "bin" / "claude",
        "-p",
        "--strict-mcp-config",
        f"--mcp-config={config}",
        f"--allowedTools={tool}",
    ]
    subprocess.run(argv, input=b"Read it.", cwd=world.home, check=True, timeout=120)
    assert "apples" in json.dumps(world.vendor.requests[-1]["messages"])


def test_openclaw_answers_fails_and_comes_back(world):
    home, url = world.home, f"http://127.0.0.1:{world.claw}"
    assert "Cannot reach" in error_of(world, "claw")
    with ScriptedModel() as model:
        provider = {"api": "openai-completions", "baseUrl": model.url, "apiKey": KEY}
        config = {
            "gateway": {
                **{"mode": "local", "bind": "loopback", "port": world.claw},
                "auth": {"mode": "token", "token": KEY},
                "http": {"endpoints": {"chatCompletions": {"enabled": True}}},
            },
            **{name: {"enabled": False} for name in ("telemetry", "plugins")},
            "discovery": {"mdns": {"mode": "off"}},
            "update": {"checkOnStart": False},
            "memory": {"search": {"enabled": False}},
            "agents": {"defaults": {"model": {"primary": "mock/m"}, "heartbeat": {"every": "0m"}}},
            "models": {
                "catalogRefresh": {"enabled": False},
                "providers": {"mock": provider | {"models": [{"id": "m", "name": "m"}]}},
            },
        }
        (home / ".openclaw").mkdir()
        (home / ".openclaw" / "openclaw.json").write_text(json.dumps(config))
        program = isolated(home, "openclaw", NODE_BIN / "openclaw", OPENCLAW_SKIP_CHANNELS=1)
        with serving([program, "gateway", "run"], f"{url}/readyz", home):
            eventually(lambda: not error_of(world, "claw"))
            model.on("agent", "你好, from the gateway.")
            run = ask(world, "claw", "Greet me.")
            assert run["answer"] == "你好, from the gateway." and run["usage"]["total_tokens"] > 0
            assert "Greet me." in model.requests[-1].text

            model.on("agent", Reply("The model is out to lunch.", status=400))
            run = ask(world, "claw")
            assert run["status"] == "failed" and "OpenClaw failed" in run["error"]
