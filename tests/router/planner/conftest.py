import asyncio
from importlib import import_module

import pytest

from switchboard import StepError
from switchboard.common.config.settings import ModelSettings
from switchboard.common.llm import LLM
from switchboard.common.protocol.plan import RunSpec
from switchboard.router.plan.catalog import Catalog
from switchboard.router.planner import Planner
from switchboard.router.planner.context import Situation


class Bench:
    """A planner over the built-in agents' descriptors and the scripted model."""

    def __init__(self, model):
        self.model = model
        self.catalog = Catalog()
        for name in ("file_op", "web_search", "rss", "react", "shell"):
            self.catalog.add(import_module(f"switchboard.agents.{name}").agent.descriptor())
        self.steps = []

    def planner(self, query="Do it", spec=None, **situation):
        llm = LLM(ModelSettings(url=self.model.url, model=self.model.name))
        return Planner(llm, Situation(RunSpec(query=query, **spec or {}), self.catalog, **situation))

    def plan(self, *replies, **options):
        """The steps of a plan; `answer` has the direct answer."""
        self.model.on("plan", *replies)
        self.steps = []
        turn = asyncio.run(self.planner(**options).plan(self.steps.append))
        if turn.problem:
            raise StepError(turn.problem)
        self.answer = turn.answer
        return self.steps


@pytest.fixture
def bench(model):
    return Bench(model)
