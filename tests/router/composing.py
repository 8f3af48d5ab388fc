"""Simulated runs of files that run other files. The current folder is the project."""

import json
from pathlib import Path

from switchboard.common.protocol.commands import Retry
from switchboard.common.protocol.events import Forked
from switchboard.router.node import intake
from switchboard.router.run import forks
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run
from tests.router.simulation import Simulation


def look(id, after=None, **fields):
    return {"id": id, "agent": "look", **({} if after is None else {"after": after}), **fields}


def save(name, *steps, **fields):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps({"steps": steps, **fields}, indent=1))


class World(Simulation):
    @property
    def working(self):
        return [id for id, state in self.run.running.items() if state.is_with_agent]

    def input(self, id):
        return json.loads(self.sent[id])["input"]

    def finish_all(self, failing=()):
        """Returns the steps that ran. Each has its id for a result."""
        ran = []
        while self.working:
            ran.append(id := self.working[0])
            self.finish(id, id, "it broke" if id in failing else None)
        return ran

    def cancel_run(self):
        self.scheduler.cancel()
        self.advance()

    def retry(self, **fields):
        self.restart()
        command = Retry(id="command", run="run", **fields)
        self.scheduler.retry(command, intake.edited_plan(command, self.run, self.catalog))
        self.advance()

    def fork(self, command, edited=None):
        """The fork takes the first run's place, of which nothing is left."""
        logs = self.events
        spec, history = forks.fork(Run("run", logs), forks.history_of(logs), command, edited, self.catalog)
        self.rows.clear()
        self.scheduler = Scheduler(Run("run"), self)
        self.scheduler.accept(spec, [])
        self.scheduler.emit(Forked(history))
        self.advance()
