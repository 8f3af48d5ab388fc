import asyncio
import base64
import json
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp_types import CallToolResult

from switchboard import File
from switchboard.agents.yaml.main import YamlAgent
from switchboard.agents.yaml.mcp.results import step_result
from switchboard.common.errors import StepError, SwitchboardError
from switchboard.router.plan.catalog import Catalog
from tests.pictures import picture
from tests.steps import Step

SERVER = {"command": [sys.executable, str(Path(__file__).with_name("plain_server.py"))]}


def driver(**config):
    return f"driver: mcp\ndriver_config: {json.dumps(SERVER | config)}"


def skills(**config):
    return f"skills: [{{mcp: {json.dumps(SERVER | config)}}}]"


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture
def together(tmp_path, monkeypatch):
    """Starts steps at once on one agent, and gives the result or error of each."""
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path))

    async def run(file, inputs):
        (tmp_path / "agent.yaml").write_text(f"name: it\n{file}")
        agent = YamlAgent(tmp_path / "agent.yaml")
        await agent.refresh()
        steps = [Step(agent, tmp_path).start(**input) for input in inputs]
        results = await asyncio.gather(*steps, return_exceptions=True)
        await agent.driver.close()
        return results

    return lambda file, *inputs: asyncio.run(run(file, inputs))


@pytest.mark.parametrize(
    ("texts", "data", "result"),
    [
        (["Only 2 of 9 pages."], {"n": 2}, {"n": 2, "text": "Only 2 of 9 pages."}),
        (['{"n": 2}', "Stale."], {"n": 2}, {"n": 2, "text": "Stale."}),
        (["Stale."], {"text": "own"}, {"text": "own", "text_": "Stale."}),
        (["Stale."], {"result": {"n": 2}}, {"n": 2, "text": "Stale."}),
        (["Stale."], {"result": [1]}, {"result": [1], "text": "Stale."}),
        (["Stale."], {}, {"text": "Stale."}),
        (["true"], {"n": 1}, {"n": 1, "text": "true"}),
        (['[{"a": 1}]'], {"entities": [{"a": 1}]}, {"entities": [{"a": 1}]}),
        (["Done"], {"success": True, "message": "Done"}, {"success": True, "message": "Done"}),
        (["a", "2"], {"result": ["a", 2.0]}, ["a", 2.0]),
        (["a", "b"], {"content": "a\nb"}, "a\nb"),
        ([], {"result": None}, None),
        (["a", "b"], None, "a\nb"),
    ],
)
def test_text_beside_data_is_kept_unless_it_repeats_the_data(texts, data, result):
    returned = CallToolResult(content=[text(each) for each in texts], structured_content=data)
    assert step_result(returned) == result


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "text"]), inner),
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(["a", "text", "text_"]), values))
def test_any_data_keeps_its_paths_beside_a_remark(data):
    content = [text(json.dumps(data, indent=2, sort_keys=True)), text("A remark.")]
    result = step_result(CallToolResult(content=content, structured_content=data))
    assert list(result.items())[:-1] == list(data.items())
    assert list(result.values())[-1] == "A remark."


def test_pictures_and_resources_become_files_or_are_named(use):
    encoded = base64.b64encode(picture()).decode()
    content = [
        {"type": "image", "data": encoded, "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "db://a/May%20logo", "blob": encoded}},
        {"type": "resource_link", "uri": "db://b", "name": "Report", "description": "For May"},
    ]
    files = [File(picture(), "file.png"), File(picture(), "May logo")]
    result = use(driver(), {"op": "say", "content": content, "structuredContent": {"n": 1}})
    assert result == {"n": 1, "text": "[resource_link: db://b] Report For May", "files": files}
    assert step_result(CallToolResult.model_validate({"content": content[:1]})) == files[0]


def test_a_failure_keeps_its_data(use):
    with pytest.raises(StepError, match="quota") as failure:
        use(driver(), {"op": "say", "isError": True, "structuredContent": {"cause": "quota"}})
    assert failure.value.result == {"cause": "quota"}


@pytest.mark.parametrize("file", [driver(), skills()], ids=["driver", "skills"])
def test_eight_writes_at_once_all_survive(together, file):
    results = together(file, *({"op": "add", "item": item} for item in range(8)))
    assert results[-1] == list(range(8))


def test_reads_go_together_and_so_do_writes_if_the_user_says_so(together):
    assert together(driver(), *[{"op": "meet"}] * 2) == ["", ""]
    assert together(driver(parallel_writes=True), *[{"op": "meet_and_change"}] * 2) == ["", ""]


def test_writes_that_wait_outlast_a_server_that_dies_before_their_turn(together):
    died, added = together(driver(), {"op": "die"}, {"op": "add", "item": 1})
    assert isinstance(died, StepError) and added == [1]


@pytest.mark.parametrize("file", [driver(), skills()], ids=["driver", "skills"])
def test_a_broken_tool_is_named_and_the_others_work(use, file, capsys):
    assert use(file, {"op": "odd_output", "structuredContent": {"a": 1}}) == {"a": 1}
    for said in (use.step.said["progress"], capsys.readouterr().err):
        assert "'dangling'" in said and "Gone" in said and "'mistyped'" in said
    catalog = Catalog()
    catalog.add(use.agent.descriptor())
    assert catalog.select("it", {"op": "add"}).action.name == "add"
    offered = [each.action.name for each in catalog.offered()]
    if file == skills():
        offered = list(asyncio.run(use.agent.driver.tools(use.step.ctx)))
    assert "add" in offered and not {"dangling", "mistyped"} & {*offered}


def test_asking_for_a_broken_tool_gives_the_cause(use):
    with pytest.raises(StepError, match=r"'dangling'.*schema is not valid.*Gone"):
        use(driver(tools=["add", "dangling"]), {"op": "dangling", "a": 1})
    with pytest.raises(SwitchboardError, match=r"agent\.yaml.*'dangling'.*Gone"):
        use(driver(tools=["dangling"]))
