"""A simulated run of a YAML file, with the real schemas of the built-in agents."""

import json

from switchboard.agents import file_op, shell
from switchboard.common.protocol.commands import PipelineBody, Retry
from switchboard.common.protocol.messages import NodeDescriptor
from switchboard.router.node import intake
from switchboard.router.plan import load as pipeline
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run
from tests.router.simulation import Simulation, catalog


class Bench(Simulation):
    def __init__(self, source, caller=None, **params):
        self.catalog = catalog()
        for agent in (file_op.agent.descriptor(), shell.agent.descriptor(), NodeDescriptor(id="plain")):
            self.catalog.add(agent)
        self.rows, self.ready, self.replies, self.sent = [], [], [], {}
        self.clock = 1.0
        self.scheduler = Scheduler(Run("run"), self)
        spec, steps = self.load(source, **params)
        self.scheduler.accept(spec.model_copy(update=caller), steps)
        self.advance()

    def load(self, source, **params):
        return pipeline.load(PipelineBody(source=source, params=params), self.catalog, "person")

    def input(self, id):
        return json.loads(self.sent[id])["input"]

    def finish_all(self, failing=(), result="ok"):
        """Returns the steps that ran."""
        ran = []
        while self.running or self.run.thinking:
            if self.run.thinking:
                self.thought({"text": "composed"})
                continue
            ran.append(id := self.running[0])
            self.finish(id, result, "it broke" if id in failing else None)
        return ran

    def retry(self, **fields):
        self.restart()
        command = Retry(id="command", run="run", **fields)
        self.scheduler.retry(command, intake.edited_plan(command, self.run, self.catalog))
        self.advance()
