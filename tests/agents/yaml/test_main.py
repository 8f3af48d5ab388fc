"""Loading a driver, and the small drivers."""

import asyncio
import sys
from pathlib import Path

import pytest

from switchboard.common.errors import InputError, StepError, SwitchboardError
from switchboard.common.llm import count_tokens

TASK = {"task": "Go."}
TOY = Path(__file__).with_name("toy_server.py")
MCP = f"driver: mcp\ndriver_config: {{command: ['{sys.executable}', '{TOY}']}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("driver: clade", r":2: unknown driver 'clade'. Did you mean 'claude'"),
        ("driver: mock\ndriver_config:\n  repl: x", r":4: .*Did you mean 'reply'"),
        ("driver: mock\ndriver_config: {reply: '{{tsk}}'}", r":3: .*Did you mean 'task'"),
        ("driver: http\ndriver_config: {url: 'localhost:1'}", r":3: .*starts with http"),
        ("driver: http\ndriver_config: {url: 'http://{{task}}/'}", r":3: .*cannot choose the host"),
        ("driver: http\nskills: [{name: a, command: b}]", r":3: skills: the http driver has no use"),
        ("driver: codex\ndriver_config: {command: no-such-program}", r": `no-such-program` is not installed"),
        (
            "driver: mcp\ndriver_config: {command: no-such-program}",
            r": the MCP server no-such-program failed",
        ),
        ("driver: dora\ndriver_config: {path: no-such-program}", r": the node's program, no-such-program"),
        ("driver: gone.py:Mine", r":2: driver: cannot load gone.py"),
        ("driver: json:loads", r":2: .*not a subclass"),
        ("skills:\n  - name: search", r":3: .*exactly one of `command`"),
        ("skills:\n  - search", r":3: .*exactly one of `command`"),
        ("skills:\n  - {name: a, command: b}\n  - {name: a, command: c}", r":4: .*'a' is taken"),
        (
            "skills:\n  - {name: a, command: 'cat {{fil}}', parameters: {file: It}}",
            r":3: .*Did you mean 'file'",
        ),
        ("skills:\n  - {function: 'json:laods'}", r":3: .*Did you mean 'loads'"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(use, text, message):
    with pytest.raises(SwitchboardError, match=rf"agent\.yaml{message}"):
        use(text)


def test_a_users_own_driver_gets_its_settings_and_inputs(use, tmp_path):
    docs = (Path(__file__).parents[3] / "docs" / "drivers.md").read_text("utf-8")
    (tmp_path / "shout.py").write_text(docs.split("```python\n")[1].split("```")[0])
    assert use("driver: shout.py:Shout\ndriver_config: {end: '!!'}", {"task": "hi", "times": 2}) == "HI!!HI!!"


def test_mock_replies_come_in_turn_and_can_fail(use):
    assert use("driver: mock\ndriver_config: {replies: [one, {n: 2}]}", TASK) == "one"
    assert [use.step(**TASK), use.step(**TASK)] == [{"n": 2}, {"n": 2}]
    with pytest.raises(StepError, match="Out of paper"):
        use("driver: mock\ndriver_config: {error: Out of paper}", TASK)


def test_a_command_skill_gets_defaults_and_json_but_no_options(use):
    text = "skills: [{name: s, command: 'basename {{a}}; cat', parameters: {a: A, n: {default: 3}}}]"
    assert use(text, {"op": "s", "a": "x/$(id)"}) == '$(id)\n{"n": 3, "a": "x/$(id)"}'
    with pytest.raises(InputError, match="for an option"):
        use(text, {"op": "s", "a": "--help"})


def test_the_prompt_is_fitted_to_the_model_and_says_what_is_left_out(use, model):
    model.on("agent", "Fine.")
    upstream = {"big": "word " * 50_000, "small": {"stdout": "3 tests failed"}}
    text = f"driver_config: {{url: '{model.url}', context: 2048}}"
    assert use(text, TASK, aggregated=upstream, brief="Use tabs.", preferences=["Be brief"]) == "Fine."
    prompt = model.requests[0].text
    assert count_tokens(prompt) < 2048 * 0.8 and prompt.endswith("Go.")
    assert all(part in prompt for part in ("characters left out", "3 tests failed", "Use tabs.", "Be brief"))
    assert use.step.said["stream"] == "Fine."


def test_mcp_tools_keep_their_own_op_and_count_as_execute_without_annotations(use):
    assert use(MCP, {"op": "calc", "op_": "neg", "n": 4}) == {"value": -4}
    assert use.step.said["progress"] == "Halfway\n"
    assert {a.name: a.risk for a in use.agent.descriptor().actions} == {"calc": "execute", "die": "execute"}


def test_an_mcp_server_that_dies_fails_its_step_and_is_started_again(use):
    use("driver: mock")
    agent = use.agent

    async def run():
        agent.path.write_text(f"name: it\n{MCP}")
        await agent.refresh()
        with pytest.raises(StepError, match="MCP server"):
            await use.step.start(op="die")
        await agent.refresh()
        result = await use.step.start(op="calc", op_="neg", n=1)
        await agent.driver.close()
        return result

    assert asyncio.run(run()) == {"value": -1}
