"""A router and its agents, with no process in them: a test chooses what arrives when, and who dies."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass

from switchboard.common.protocol.commands import Answer, Approve, Reject
from switchboard.common.protocol.messages import FlowMessage, NodeDescriptor, Report, WorkflowLog, log_row
from switchboard.router.dispatch.dispatcher import Dispatcher
from switchboard.router.dispatch.registry import Registry
from switchboard.router.journal.views import run_view
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run
from tests.router.simulation import load

TIMEOUT = 30
INIT_SECONDS = 30


@dataclass
class Work:
    step: FlowMessage
    state: str = "working"  # or asking, hung or done
    cancelled: str = ""
    last_said: FlowMessage | None = None


class Node:
    """An agent's process, and the channels to and from it. Both keep their order."""

    def __init__(self, world, name, descriptor, echoes_attempt=True):
        self.world, self.name, self.descriptor = world, name, descriptor
        self.echoes_attempt = echoes_attempt
        self.slots = descriptor.concurrency if descriptor.control else 1
        self.inbox, self.outbox = deque(), deque()
        self.held = {}
        self.restarts = 0

    def read(self):
        is_blocked = self.held and not self.descriptor.control
        if is_blocked or not self.inbox:
            return
        message = self.inbox.popleft()
        if message == "init":
            return self.register()
        work = self.held.get(key_of(message))
        if message.kind == "ack":
            for key in message.input:
                self.held.pop(tuple(key), None)
        elif message.kind == "step" and work is None and message.incarnation in ("", str(self.restarts)):
            self.held[key_of(message)] = Work(message)
            self.world.began.append(key_of(message))
        elif message.kind == "cancel" and work:
            work.cancelled = message.error
        elif message.kind == "reply" and work and work.state == "asking":
            work.state, work.last_said = "working", None

    def register(self):
        own = (
            {"incarnation": str(self.restarts), "holding": list(self.held)} if self.descriptor.control else {}
        )
        self.outbox.append(self.descriptor.model_copy(update=own))
        self.outbox.extend(work.last_said for work in self.held.values() if work.last_said)

    def active(self):
        return [
            work
            for work in self.held.values()
            if work.state == "working" or (work.state == "asking" and work.cancelled)
        ]

    def act(self, work, deed):
        key = key_of(work.step)
        if deed == "hang":
            work.state = "hung"
        elif deed == "linger" and work.cancelled:  # as a thread does, which cannot be stopped
            self.say(work, "done", error=work.cancelled, report=Report(retryable=False))
        elif deed == "fail" or work.state == "asking":
            self.world.failures[key[:2]] += 1
            self.say(work, "done", error=work.cancelled or "it broke")
        elif deed == "ask" and self.descriptor.control:
            ref = f"ref{self.world.count()}"
            self.say(work, "asking", kind="ask", ref=ref, input={"question": "Go on?"})
        else:
            self.world.succeeded.add(key)
            self.say(work, "done", result=list(key))

    def say(self, work, state, **fields):
        names = {"step_id": work.step.step_id, "attempt": work.step.attempt} if self.echoes_attempt else {}
        echo = {"input": work.step.input, "prev_result": work.step.prev_result}
        work.last_said = FlowMessage(workflow_id=work.step.workflow_id, **names, **echo | fields)
        work.state = state
        self.outbox.append(work.last_said)
        if not self.descriptor.control:
            self.held.clear()

    def restart(self, keeps_inbox=False):
        self.world.excuse(lambda attempt: attempt.node is self)
        self.restarts += 1
        self.held.clear()
        if not keeps_inbox:
            self.inbox.clear()
        self.outbox.append("restarted")
        if self.descriptor.control:
            self.register()


@dataclass
class Attempt:
    """One that the journal holds, and whose result no router has yet received."""

    node: Node
    started: float


class World:
    """Stands in for the router's loop, and notes what really happened."""

    def __init__(self):
        self.clock = 1000.0
        self.nodes = {}
        self.journal = defaultdict(list)  # rows, by run
        self.descriptors = {}
        self.counted = 0
        self.began = []  # attempts, as their agents took them up
        self.succeeded = set()
        self.failures = Counter()  # that an agent reported, by run and step
        self.approvals = Counter()
        self.cancels = set()
        self.open = {}
        self.excused = set()  # attempts whose result may be lost
        self.dies_before_commit = False  # the next time that it has sent a step early

    def add(self, name, echoes_attempt=True, **descriptor):
        self.nodes[name] = Node(self, name, NodeDescriptor(**descriptor), echoes_attempt)

    def count(self):
        self.counted += 1
        return self.counted

    def excuse(self, applies):
        self.excused |= {key for key, attempt in self.open.items() if applies(attempt)}

    def start_router(self):
        inputs = {f"{channel}_{name}": None for name in self.nodes for channel in ("register", "result")}
        self.registry = Registry(inputs, set(self.nodes), self.descriptors, self.save, self.now)
        self.catalog = self.registry.catalog
        self.dispatcher = Dispatcher(self.registry, TIMEOUT, self.restart_hung, self.now)
        self.delayed = []
        self.unanswered = defaultdict(set)  # what this router has sent, by node
        self.touched = {}
        self.uncommitted = []
        self.runs = {id: Scheduler(self.replayed(id), self) for id in self.journal}
        for id in self.open_runs():
            self.dispatcher.adopt(self.runs[id])
            self.touched[id] = None
        self.send_init()
        self.turn()

    def open_runs(self):
        return [id for id, scheduler in self.runs.items() if scheduler.run.ended is None]

    def replayed(self, id):
        return Run(id, map(WorkflowLog.model_validate_json, self.journal[id]))

    def save(self, node, row):
        self.descriptors[node] = row

    def restart_router(self):
        self.excuse(lambda attempt: not attempt.node.descriptor.control)
        self.start_router()

    def restart_hung(self, name):
        self.nodes[name].restart()
        return True

    def send_init(self):
        self.last_init = self.clock
        for node in self.nodes.values():
            if not node.inbox or node.inbox[-1] != "init":
                node.inbox.append("init")

    def accept(self, steps):
        id = f"run{len(self.runs)}"
        self.runs[id] = Scheduler(Run(id), self)
        self.runs[id].accept(*load({"steps": steps}))
        self.commit()
        self.turn()
        return id

    def receive(self, node):
        """The router takes the node's next message."""
        message, worker = node.outbox.popleft(), self.registry.workers[node.name]
        if message == "restarted":
            self.unanswered[node].clear()
            self.dispatcher.gone(worker)
        elif isinstance(message, NodeDescriptor):
            if message.control:  # its word that it does not hold an attempt answers a cancel
                self.unanswered[node] -= self.cancels - set(message.holding)
            self.dispatcher.register(worker, message.row())
        else:
            self.take(node, worker, message)
        self.turn()

    def take(self, node, worker, message):
        key, flight = key_of(message), worker.match(message)
        if node.descriptor.control:
            self.unanswered[node].discard(key)
        else:
            self.unanswered[node].clear()
        if message.kind == "ask":
            if flight and flight.is_live:
                self.dispatcher.hold(flight, message.ref)
                flight.scheduler.ask(flight.state, message.ref, message.input)
            return
        if message.result:
            self.open.pop(tuple(message.result), None)
        if not node.descriptor.control:
            self.dies_before_commit = False  # a plain agent's result would be lost with the router
        worker.acknowledge(key)
        if flight:
            self.dispatcher.finish(flight, message)

    def turn(self, flush=False):
        self.dispatcher.pump()
        while self.touched:
            for id in list(self.touched):
                self.runs[id].advance()
                del self.touched[id]
            self.dispatcher.pump()
        self.send(early := list(self.dispatcher.take_early_rows()))
        if early and self.dies_before_commit:
            return self.die_uncommitted()
        self.commit()
        self.send(self.dispatcher.take_rows(flush))

    def commit(self):
        for id, row in self.uncommitted:
            self.journal[id].append(row)
        self.uncommitted = []

    def die_uncommitted(self):
        self.dies_before_commit = False
        for id, row in self.uncommitted:
            log = WorkflowLog.model_validate_json(row)
            if log.status == "started":
                self.open.pop(key := (id, log.step_id, log.data["attempt"]), None)
                self.excused.add(key)
        self.restart_router()

    def send(self, messages):
        for name, rows in messages:
            node = self.nodes[name]
            for message in map(FlowMessage.model_validate_json, rows):
                node.inbox.append(message)
                if message.kind == "step":
                    self.unanswered[node].add(key_of(message))
                elif message.kind == "cancel":
                    self.cancels.add(key_of(message))

    def tick(self, seconds):
        self.clock += seconds
        self.excuse(lambda attempt: self.clock - attempt.started > TIMEOUT)
        if self.registry.missing or self.clock - self.last_init >= INIT_SECONDS:
            self.send_init()
        delayed, self.delayed = self.delayed, []
        for run, state in delayed:
            self.queue(run, state, 0)
        self.dispatcher.heed_deadlines()
        self.turn(flush=True)

    def cancel_run(self, id):
        self.excused |= {key for key in self.open if key[0] == id}
        self.runs[id].stop("cancelled", "Cancelled by a person.")
        self.turn()

    def waits(self):
        views = (run_view(self.runs[id].run) for id in self.open_runs())
        return [(view["id"], step) for view in views for step in view["steps"] if step["wait"]]

    def answer(self, id, step, agrees):
        address = {"id": "command", "run": id, "step": step["id"]}
        if not agrees:
            command = Reject(**address)
        elif step["wait"]["kind"] == "question":
            command = Answer(**address, text="yes")
        else:
            command = Approve(**address)
            self.approvals[id, step["id"]] += 1
        self.runs[id].answer(command)
        self.turn()

    def view(self, id):
        """The run as its journal shows it."""
        return run_view(self.replayed(id))

    # The scheduler's ports.

    def now(self):
        return self.clock

    def record(self, run, event, log):
        self.uncommitted.append((run.id, log_row(log)))
        log = WorkflowLog(**log)
        self.revisit(run)
        if log.status == "started":
            state = run.steps[log.step_id]
            key, node = (run.id, log.step_id, state.attempts), self.nodes[state.worker]
            self.open[key] = Attempt(node, self.clock)
            if "restarted" in node.outbox:  # the router does not yet know
                self.excused.add(key)
            # The attempt before may yet be answered, in words that fit this one just as well.
            if not node.echoes_attempt and (run.id, log.step_id, state.attempts - 1) in self.excused:
                self.excused.add(key)

    def revisit(self, run):
        self.touched[run.id] = None

    def queue(self, run, state, delay):
        if delay:
            self.delayed.append((run, state))
        else:
            self.dispatcher.queue(self.runs[run.id], state)

    def cancel(self, run, state, reason):
        self.dispatcher.cancel(self.runs[run.id], state, reason)

    def reply(self, state, ref, result, error):
        return self.dispatcher.reply(state, ref, result, error)

    def workspace(self, run):
        return ""

    def preferences(self, agent, with_planners):
        return []

    def recent_failures(self, run):
        return 0


def key_of(message):
    return message.workflow_id, message.step_id, message.attempt
