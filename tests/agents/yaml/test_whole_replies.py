"""A reply that is cut, altered or another step's does not pass for a success."""

import asyncio
from types import SimpleNamespace

import httpx2
import pytest

from switchboard import StepError
from switchboard.agents.yaml import dora_node
from switchboard.agents.yaml.remote import Remote
from tests.project import eventually
from tests.steps import Step
from tests.website import Site


def read(body, type, status=200):
    response = httpx2.Response(status, headers={"content-type": type}, content=body)
    return asyncio.run(Remote("http://127.0.0.1", {}).read(response))


@pytest.mark.parametrize(
    ("body", "type", "value"),
    [
        (b"3.10", "text/plain", "3.10"),
        (b"3.10", "application/json", 3.1),
        (b'\xef\xbb\xbf{"a": 1}', "text/plain", {"a": 1}),
        ('["é"]'.encode("utf-16"), "application/json", ["é"]),
        (b"caf\xe9", "text/plain; charset=latin-1", "café"),
        (b"", "application/json", ""),
    ],
)
def test_a_reply_keeps_its_value(body, type, value):
    assert read(body, type) == value


@pytest.mark.parametrize(
    ("body", "type", "status", "words"),
    [
        (b"caf\xe9 noir", "text/plain", 200, "not utf-8 text"),
        (b'{"result": [1, 2', "application/json", 200, "cut or broken"),
        (b"half", "text/plain", 206, "only a part"),
    ],
)
def test_a_reply_that_is_not_whole_fails(body, type, status, words):
    with pytest.raises(StepError, match=words):
        read(body, type, status)


def test_an_empty_value_does_not_shorten_a_urls_path(use):
    with Site() as site, pytest.raises(StepError, match=r"\{\{data\}\} is empty"):
        use(f"driver: http\ndriver_config: {{url: '{site.url}/jobs/{{{{data}}}}'}}", {"task": "Stop."})
    assert site.hits == []


def test_a_nodes_late_answer_is_never_another_steps(use, tmp_path, monkeypatch):
    sent = []
    link = SimpleNamespace(outputs={"node_request"}, send_values=lambda _, values: sent.extend(values))
    monkeypatch.setattr(dora_node, "connect", lambda: link)
    monkeypatch.setattr(dora_node, "_LATE_SECONDS", 0)
    (tmp_path / "node.py").touch()
    use("driver: dora\ndriver_config: {path: node.py}")

    async def send(task):
        step = asyncio.create_task(Step(use.agent, tmp_path).start(task=task))
        await asyncio.to_thread(eventually, lambda: task in sent)
        return step

    async def run():
        (await send("first")).cancel()
        with pytest.raises(StepError, match="has not answered an earlier step"):
            await Step(use.agent, tmp_path).start(task="second")
        use.agent.driver.on_reply(["to first"])
        step = await send("third")
        use.agent.driver.on_reply(["to third"])
        return await step

    assert asyncio.run(run()) == "to third"
    assert sent == ["first", "third"]
