import asyncio
import json
from importlib import import_module

import pytest

from switchboard.common.config.settings import ModelSettings
from switchboard.common.errors import ModelError
from switchboard.common.llm import LLM
from switchboard.common.protocol.plan import RunSpec
from switchboard.router.plan.catalog import Catalog
from switchboard.router.planner import Planner
from switchboard.router.planner.context import Situation
from tests.providers import KEY, RESULT, MockProvider

FIELDS = {"city": {"type": "string"}, "days": {"type": "array"}}
WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": FIELDS, "required": ["city"]}}


class Use:
    """A model at the mock, and the things that Switchboard does with one."""

    def __init__(self, mock, provider="", model="m", path="", **options):
        self.said, self.calls = [], []
        settings = {"provider": provider, "model": model, "url": mock.url + path, "key": KEY} | options
        self.llm = LLM(ModelSettings(**settings), on_status=self.said.append, on_call=self.calls.append)

    def chat(self, **options):
        return asyncio.run(self.ask(**options))

    async def ask(self, text="Hello", tools=(), **options):
        offers = [{"type": "function", "function": each} for each in tools]
        return await self.llm.chat([{"role": "user", "content": text}], tools=offers or None, **options)

    async def plan(self):
        catalog, steps = Catalog(), []
        for name in ("file_op", "web_search", "rss", "react", "shell"):
            catalog.add(import_module(f"switchboard.agents.{name}").agent.descriptor())
        await Planner(self.llm, Situation(RunSpec(query="Read a.txt"), catalog)).plan(steps.append)
        return [(step.agent, step.input["path"]) for step in steps]

    async def loop(self):
        tools = [{"type": "function", "function": WEATHER}]
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Weather?"}]
        reply = await self.llm.chat(messages, tools=tools)
        messages.append(json.loads(json.dumps(reply.message())))
        messages += [
            {"role": "tool", "tool_call_id": call.id, "content": RESULT} for call in reply.tool_calls
        ]
        answer = await LLM(self.llm.settings, on_call=self.calls.append).chat(messages, tools=tools)
        return [(call.name, json.loads(call.arguments)) for call in reply.tool_calls], answer.text

    def works(self, calls=(("weather", {"city": "Oslo"}),)):
        """Through a plan and through a two-turn tool loop."""

        async def both():
            assert await self.plan() == [("file_op", "a.txt")]
            assert await self.loop() == ([*calls], f"It is {RESULT}.")

        asyncio.run(both())
        return self

    def fails(self, words):
        """Both end with these words. Gives the last error."""
        for work in (self.plan, self.loop):
            with pytest.raises(ModelError, match=words) as caught:
                asyncio.run(work())
        return caught.value

    @property
    def context(self):
        return asyncio.run(self.llm.context_size())


@pytest.fixture
def mock(tmp_path, monkeypatch):
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path))
    with MockProvider() as mock:
        yield mock


@pytest.fixture
def use(mock):
    return lambda *args, **options: Use(mock, *args, **options)
