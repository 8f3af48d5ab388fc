"""The scheduler's world, with no process in it: tests choose what finishes when, and how."""

from switchboard.common.protocol.commands import PipelineBody
from switchboard.common.protocol.messages import Action, NodeDescriptor, Usage, WorkflowLog, log_row
from switchboard.router.journal.views import run_view
from switchboard.router.plan import load as pipeline
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run


def catalog():
    agents = Catalog()
    text = {"type": "object", "properties": {"text": {"type": "string"}, "count": {"type": "integer"}}}
    command = {"type": "object", "properties": {"command": {"type": "string", "x-template": True}}}
    agents.add(NodeDescriptor(id="look", checks_files=True))
    agents.add(NodeDescriptor(id="change", risk="write"))
    agents.add(NodeDescriptor(id="shell", risk="execute", inputs=command))
    strict = Action(name="write", schema=text | {"required": ["text"], "additionalProperties": False})
    agents.add(NodeDescriptor(id="writer", aggregate=True, uses_model=True, actions=[strict]))
    return agents


def load(source, author="person", **params):
    body = {"source": source, "file": "p.yml"} if isinstance(source, str) else {"pipeline": source}
    return pipeline.load(PipelineBody(**body, params=params), catalog(), author)


class Simulation:
    def __init__(self, steps, author="person", **fields):
        self.catalog = catalog()
        self.rows, self.ready, self.replies, self.sent = [], [], [], {}
        self.clock = 1.0
        self.scheduler = Scheduler(Run("run"), self)
        self.scheduler.accept(*load({"steps": steps, **fields}, author))
        self.advance()

    def advance(self):
        self.scheduler.advance()
        while self.ready:
            state = self.ready.pop(0)
            if row := self.scheduler.start(state, "worker", "first"):
                self.sent[state.step.id] = row
            self.scheduler.advance()

    def finish(self, id, result=None, error=None, report=None):
        assert id in self.running, f"{id} is not among {self.running}"
        self.scheduler.end(self.run.steps[id], result, error, report)
        self.advance()

    def thought(self, value):
        self.scheduler.take_thought(next(iter(self.run.thinking)), value, None, Usage(calls=1))
        self.advance()

    def restart(self):
        """A new router, whose agents still hold their steps."""
        self.ready.clear()
        self.scheduler = Scheduler(Run("run", self.events), self)
        self.advance()

    @property
    def run(self):
        return self.scheduler.run

    @property
    def running(self):
        return [id for id, state in self.run.running.items() if state.step.for_each is None]

    @property
    def events(self):
        return [WorkflowLog.model_validate_json(row) for row in self.rows]

    @property
    def view(self):
        assert run_view(Run("run", self.events)) == run_view(self.run)
        return run_view(self.run)

    @property
    def statuses(self):
        return {step["id"]: step["status"] for step in self.view["steps"]}

    def now(self):
        self.clock += 1
        return self.clock

    def record(self, run, event, log):
        self.rows.append(log_row(log))

    def revisit(self, run):
        pass

    def queue(self, run, state, delay):
        self.ready.append(state)

    def cancel(self, run, state, reason):
        self.scheduler.end(state, error=reason)

    def reply(self, state, ref, result, error):
        self.replies.append((ref, result, error))
        return True

    def think(self, run, phase, step_id):
        pass

    def find_files(self, run, state, pattern):
        self.scheduler.take_files(state, pattern, [pattern])

    def preview(self, run, state, then):
        then(None)

    def workspace(self, run):
        return run.spec.workspace

    def remember(self, preference):
        self.replies.append(preference)

    def preferences(self, agent, with_planners):
        return []

    def recent_failures(self, run):
        return 0
