"""Simulated runs of files that run other files. The current folder is the project."""

import json
from pathlib import Path

from switchboard.common.protocol.commands import Retry
from switchboard.router.node import intake
from tests.router.simulation import Simulation


def look(id, after=None, **fields):
    return {"id": id, "agent": "look", **({} if after is None else {"after": after}), **fields}


def save(name, *steps, **fields):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps({"steps": steps, **fields}, indent=1))


class World(Simulation):
    def input(self, id):
        return json.loads(self.sent[id])["input"]

    def finish_all(self, failing=()):
        """Returns the steps that ran. Each has its id for a result."""
        ran = []
        while busy := [id for id, state in self.run.running.items() if state.is_with_agent]:
            ran.append(id := busy[0])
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
