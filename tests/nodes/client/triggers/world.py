"""A client node with no dataflow. Its runs are simulated, into a real journal."""

import asyncio
import os
import time
from contextlib import contextmanager

from switchboard.common.protocol.commands import StartBody, digest
from switchboard.nodes.client.triggers.registry import Triggers
from switchboard.router.journal.reader import History
from switchboard.router.journal.writer import Journal
from switchboard.router.plan.load import load
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run
from tests.router.simulation import Simulation, catalog


class JournaledRun(Simulation):
    now = staticmethod(time.time)

    def __init__(self, journal, id, body, author="person"):
        self.journal, self.catalog = journal, catalog()
        self.rows, self.ready, self.replies, self.sent = [], [], [], {}
        self.scheduler = Scheduler(Run(id), self)
        spec, steps = load(body, self.catalog, author, workspace=journal.path.parents[1])
        self.scheduler.accept(spec.model_copy(update={"allow": ["write", "execute"]}), steps)
        self.advance()

    def advance(self):
        super().advance()
        self.journal.commit()

    def record(self, run, event, log):
        self.journal.append(run, event, log)

    def end(self):
        while self.running:
            self.finish(self.running[0])


class World:
    """It stands in for `Service`. Runs end at once, unless `ends_runs` is off."""

    def __init__(self, project):
        self.project = project
        self.journal, self.history = Journal(project), History(project)
        self.runs, self.ends_runs, self.after_start = {}, True, lambda: None
        self.clock = time.time()
        self.restart()

    def restart(self):
        self.triggers = Triggers(self)
        self.triggers.hooks.clock = lambda: self.clock

    def write(self, name, text):
        (path := self.project / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    @contextmanager
    def models_step(self):
        body = StartBody(pipeline={"steps": [{"agent": "change"}]})
        run = JournaledRun(self.journal, os.urandom(4).hex(), body, "model")
        yield
        run.end()

    def tick(self, seconds=1):
        self.clock += seconds
        asyncio.run(self.triggers.tick(self.clock))

    def views(self):
        return asyncio.run(self.triggers.views())

    def prune(self):
        return self.journal.prune(time.time() + 1)

    @property
    def events(self):
        return [each.run.spec.params["event"] for each in self.runs.values()]

    async def command(self, _name, **_fields):
        pass

    async def start(self, body, id):
        assert digest(id) not in self.runs
        run = self.runs[digest(id)] = JournaledRun(self.journal, digest(id), body)
        if self.ends_runs:
            run.end()
        self.after_start()
