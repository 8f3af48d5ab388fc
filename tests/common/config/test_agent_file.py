import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.agents.yaml.http import HttpSettings
from switchboard.agents.yaml.mcp import Server
from switchboard.agents.yaml.placeholders import fill
from switchboard.agents.yaml.skills import Skill
from switchboard.common.config.agent_file import READY_MADE, AgentFile, agent_files, agent_name, parse_section
from switchboard.common.errors import InputError


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path))

    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def test_base_gives_defaults_but_not_another_drivers_settings(write):
    write(".env", "PORT=99")
    write(
        "base.yaml",
        "model: small\nsystem_prompt: Be kind.\ndriver_config: {url: 'http://h:${PORT}', retries: 1}",
    )
    own = AgentFile.load(write("a.yaml", "name: a\nrole:\ndriver_config: {retries: 5}"))
    assert (own.model, own.driver_config) == ("small", {"url": "http://h:99", "retries": 5})
    other = AgentFile.load(write("b.yaml", "name: b\ndriver: codex"))
    assert (other.model, other.driver_config, other.system_prompt) == ("", {}, "Be kind.")


@pytest.mark.parametrize(
    ("base", "own", "message"),
    [
        ("", "name: a\nmodel: ${NOT_SET_ANYWHERE}", r"a\.yaml:2: model: NOT_SET_ANYWHERE is not set"),
        ("\n\ntemprature: 1", "name: a", r"base\.yaml:3: .*Did you mean 'temperature'"),
        ("temperature: 1", "name: a\ntemperature: hot", r"a\.yaml:2: temperature"),
        ("", "name: 写手", r"a\.yaml:1: .*`alias` takes any text"),
        ("", "name: a\nrole: [", r"a\.yaml:[23]: "),
        ("", "- a", r"a\.yaml:1: an agent file is a mapping"),
        ("", "", r"a\.yaml:1: name: Field required"),
    ],
)
def test_a_mistake_names_its_file_and_line_and_the_agent_keeps_an_id(write, base, own, message):
    write("base.yaml", base)
    with pytest.raises(InputError, match=message):
        AgentFile.load(path := write("a.yaml", own))
    assert agent_name(path) == "a"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads(write, encoding):
    path = write("file.yaml", "name: writer\r\nalias: 写手\r\ncan_delegate: yes\r\nmodel: 3.5\r\n", encoding)
    file = AgentFile.load(path)
    assert (agent_name(path), file.alias, file.can_delegate, file.model) == ("writer", "写手", True, "3.5")


def test_a_word_is_text_only_where_a_setting_takes_text(write):
    source = """
    name: a
    alias: True
    role: ~
    can_delegate: False
    driver_config:
      url: http://127.0.0.1:1
      headers: {X-Debug: True}
      body: {stream: False, stop: NULL, v: 1.10}
    skills: [{mcp: {command: [serve, --fast, TRUE], env: {X: True, Y: false}}}]
    """
    file = AgentFile.load(write("a.yaml", source))
    assert (file.alias, file.role, file.can_delegate) == ("True", "", False)
    http = parse_section(HttpSettings, file.driver_config)
    assert http.headers == {"X-Debug": "True"}
    assert http.body == file.driver_config["body"] == {"stream": False, "stop": None, "v": "1.10"}
    server = parse_section(Server, parse_section(Skill, file.skills[0]).mcp)
    assert (server.command, server.env) == (["serve", "--fast", "TRUE"], {"X": "True", "Y": "false"})


def test_a_folder_offers_only_its_agents(write, tmp_path):
    for name, text in {
        "base.yaml": "",
        "a.yml": "name: a",
        "job.yaml": "name: j\nsteps: []",
        "._a.yml": "",
    }.items():
        write(name, text)
    assert agent_files(tmp_path) == [tmp_path / "a.yml"]
    assert [AgentFile.load(file).driver for file in agent_files(READY_MADE)] == ["claude", "codex", "cursor"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text() | st.sampled_from(["{{task}}", "{{", "\\1"])).map("".join))
def test_inserted_text_is_never_read_again(text):
    filled = fill({"a": ["<{{task}}>", "{{ data.0 }}"]}, {"task": text, "data": [{"n": text}]})
    assert json.dumps(filled) == json.dumps({"a": [f"<{text}>", {"n": text}]})
