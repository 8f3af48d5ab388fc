import asyncio

import pytest
from mcp_types import Tool, ToolAnnotations

from switchboard import StepError
from switchboard.agents.file_op import agent
from switchboard.agents.yaml.dora_node import DoraNode
from switchboard.agents.yaml.mcp import Connection, Server
from switchboard.agents.yaml.skills import Skills
from switchboard.common.config.agent_file import AgentFile
from tests.steps import Step


def load(folder, text):
    (folder / "agent.yaml").write_text(f"name: a\n{text}")
    return AgentFile.load(folder / "agent.yaml")


def test_an_adapted_node_gets_doras_variables_and_no_keys(tmp_path, monkeypatch):
    for name in ("SWITCHBOARD_LLM_KEY", "VENDOR_API_KEY", "DORA_NODE_CONFIG"):
        monkeypatch.setenv(name, "x")
    env = DoraNode(load(tmp_path, "driver_config: {path: node.py, env: {OWN: y}}")).environment()
    assert {"DORA_NODE_CONFIG", "OWN"} <= env.keys()
    assert not {"SWITCHBOARD_LLM_KEY", "VENDOR_API_KEY"} & env.keys()


def test_a_key_in_a_skills_command_is_not_offered_to_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("SHOP_TOKEN=made-up-shop-token-1")
    [(_, handler)] = Skills(load(tmp_path, "skills: [{name: s, command: 'shop ${SHOP_TOKEN}'}]")).local
    assert handler.action.description == "shop [redacted:SHOP_TOKEN]"


@pytest.mark.parametrize(
    "read_only, input, asks",
    [
        (True, {"paths": ["notes.txt", ".env"]}, True),
        (True, {"path": "notes.txt", "pattern": ".py"}, False),
        (False, {"source": "notes.txt", "destination": "config.toml"}, True),
        (False, {"path": "notes.txt", "content": "word " * 200}, False),
    ],
)
def test_a_file_server_asks_about_what_file_op_would(tmp_path, monkeypatch, read_only, input, asks):
    async def call(*_):
        raise StepError("called")

    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").touch()
    connection = Connection(Server(command="files"), "files")
    connection.call = call
    hints = ToolAnnotations(read_only_hint=read_only, open_world_hint=False)
    handler = connection.handler(Tool(name="tool", input_schema={}, annotations=hints))
    with pytest.raises(StepError, match="rejected" if asks else "called"):
        asyncio.run(handler.call(input, Step(agent, tmp_path, author="model", rejection="rejected").ctx))
