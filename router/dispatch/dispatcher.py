"""Flow control: queues steps for each agent, and follows every attempt until it is answered or lost."""

import heapq
import math
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.protocol.events import Cause
from switchboard.common.protocol.messages import FlowMessage, Kind
from switchboard.common.protocol.views import AgentLoad
from switchboard.router.dispatch.registry import Registry
from switchboard.router.dispatch.workers import REMEMBERED, Flight, Key, Worker
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.step_state import StepState

_GRACE_SECONDS = 5  # for a cancelled action to clean up, and hand in its partial result
_HUNG_SECONDS = 20
_BATCH = 50  # rows to an agent per turn, so that it works on these while the next are prepared
_FREE = attrgetter("free")

Queue = OrderedDict[Scheduler, deque[StepState]]


class Dispatcher:
    def __init__(
        self, registry: Registry, timeout: float, restart: Callable[[str], bool], clock: Callable[[], float]
    ) -> None:
        """`restart` ends a hung node, and says whether it will be back."""
        self.catalog = registry.catalog
        self.paused = False
        self.has_more = False  # for the next turn
        self._registry = registry
        self._timeout = timeout
        self._restart = restart
        self._clock = clock
        self._queues: dict[str, Queue] = {}
        self._flights: dict[StepState, Flight] = {}

    @property
    def in_flight(self) -> int:
        return sum(not flight.requests for flight in self._flights.values())

    def awaited(self) -> set[str]:
        return self._registry.awaited()

    def loads(self) -> list[AgentLoad]:
        return [
            {
                "id": id,
                "error": agent.error,
                "busy": sum(worker.busy for worker in self._registry.serving[id]),
                "queued": sum(map(len, self._queues.get(id, {}).values())),
            }
            for id, agent in self.catalog.agents.items()
        ]

    # Sending.

    def queue(self, scheduler: Scheduler, state: StepState) -> None:
        if state.step.agent not in self._queues:
            self._queues[state.step.agent] = OrderedDict()
        queue = self._queues[state.step.agent]
        if scheduler not in queue:
            queue[scheduler] = deque()
        queue[scheduler].append(state)

    def pump(self) -> None:
        """Fills the free slots. Runs take turns, so a large one cannot starve a small one."""
        self.has_more = False
        for agent, queue in self._queues.items():
            if queue:
                self._serve(agent, queue)

    def tell(self, agent: str, key: Key, kind: Kind, **fields: Any) -> None:
        """A message that takes no slot."""
        min(self._registry.serving[agent], key=lambda worker: bool(worker.error)).tell(key, kind, **fields)

    def take_early_rows(self) -> Iterator[tuple[str, list[str]]]:
        """What may be sent before the turn's commit, by node."""
        for worker in self._registry.workers.values():
            if worker.outbox and not worker.awaits_commit:
                yield worker.node, worker.take_rows()

    def take_rows(self, flush: bool) -> Iterator[tuple[str, list[str]]]:
        """The rest, after the commit. Without `flush`, acknowledgements wait for a row to go with."""
        for worker in self._registry.workers.values():
            if worker.taken or worker.awaits_commit:
                worker.note_commit()
            if worker.outbox or (flush and worker.acks):
                yield worker.node, worker.take_rows()

    def _serve(self, agent: str, queue: Queue) -> None:
        workers = self._registry.serving.get(agent, [])
        if all(worker.error for worker in workers):
            cause = workers[0].error if workers else "it is not in the dataflow."
            while queue:
                scheduler, state = _next_in_turn(queue)
                scheduler.cannot_start(state, f"agent '{agent}' is unavailable: {cause}")
        while queue:
            worker = max(workers, key=_FREE)
            if worker.free <= 0 or (self.paused and not _bring_call_forward(queue)):
                return
            if len(worker.outbox) >= _BATCH:
                self.has_more = True
                return
            scheduler, state = _next_in_turn(queue)
            skipped = worker.strays_of(scheduler.run.id, state) if worker.strays else 0
            if row := scheduler.start(state, worker.node, worker.descriptor.incarnation, skipped):
                worker.send(self._launch(scheduler, state, worker), row)

    def _launch(self, scheduler: Scheduler, state: StepState, worker: Worker) -> Flight:
        timeout = state.step.timeout or worker.descriptor.timeout or self._timeout
        key = (scheduler.run.id, state.step.id, state.attempts)
        flight = Flight(key, scheduler, state, worker, timeout, self._clock() + timeout)
        self._flights[state] = worker.flights[key] = flight
        worker.busy += 1
        return flight

    # What agents answer and ask.

    def finish(self, flight: Flight, message: FlowMessage) -> None:
        self._land(flight)
        if flight.abandoned:
            return
        error, report = message.error or None, message.report
        if message.error == "" and message.result is None:
            error = "The agent failed, and gave no reason."
        is_still_going = flight.cancelled and error and report and not report.retryable
        cause = _unanswered(flight) if is_still_going else ""
        flight.scheduler.end(flight.state, message.result, error, report, cause)

    def note_progress(self, flight: Flight) -> None:
        """A default timeout is for a step that hangs, so it counts from the last sign of life."""
        if flight.state.step.timeout is None and not flight.cancelled:
            flight.deadline, flight.left = self._clock() + flight.timeout, flight.timeout

    def hold(self, flight: Flight, ref: str) -> None:
        """A step that waits for a child or a person frees its slot, and its timeout pauses."""
        if not flight.requests:
            flight.worker.busy -= 1
            flight.left = flight.deadline - self._clock()
        flight.requests.add(ref)

    def reply(self, state: StepState, ref: str, result: Any, error: str | None) -> bool:
        """Returns whether an agent still holds the step."""
        flight = self._flights.get(state)
        if flight and ref in flight.requests:
            flight.requests.remove(ref)
            flight.worker.tell(flight.key, "reply", ref=ref, result=result, error=error)
            if not flight.requests:
                flight.worker.busy += 1
                flight.deadline = flight.deadline if flight.cancelled else self._clock() + flight.left
        return flight is not None

    def _land(self, flight: Flight) -> None:
        worker = flight.worker
        del worker.flights[flight.key]
        if not flight.requests:
            worker.busy -= 1
        if not flight.abandoned:
            del self._flights[flight.state]
            return
        self._registry.store(worker)
        if worker.down_since is None:
            self._registry.mark(worker, worker.descriptor.error)

    # Restarts, of the router and of agents.

    def adopt(self, scheduler: Scheduler) -> None:
        """Takes over the attempts that an earlier router sent."""
        run = scheduler.run
        for state in [*run.running.values(), *run.waiting.values()]:
            if not state.is_with_agent:
                continue
            worker = self._registry.workers.get(state.worker)
            if worker is None or worker.down_since is None:
                scheduler.lost(state, "the dataflow stopped while it ran")
                continue
            flight = self._launch(scheduler, state, worker)
            flight.resumed = True
            if not worker.descriptor.control:
                with suppress(InputError):
                    worker.expect(flight, scheduler.row_again(state))
            if state.wait:
                self.hold(flight, state.wait.ref)
            if run.stopping and run.stops(state):
                self.cancel(scheduler, state, run.stopping.message)
        for worker in self._registry.workers.values():
            if not worker.descriptor.control:
                self._recall(scheduler, worker)

    def _recall(self, scheduler: Scheduler, worker: Worker) -> None:
        """What an earlier router last sent to a plain agent or its replicas, whose answers may still come."""
        replicas = {each.node for each in self._registry.serving[worker.descriptor.id]}
        sent = [state for state in scheduler.run.steps.values() if state.worker in replicas]
        latest = heapq.nlargest(REMEMBERED, sent, key=lambda each: each.started or 0)
        for state in reversed(latest):
            with suppress(InputError):  # the step could not be sent now, and is then known by its run alone
                worker.remember(scheduler, FlowMessage.model_validate_json(scheduler.row_again(state)))

    def register(self, worker: Worker, row: Any) -> None:
        """A registration tells the attempts that run from those that were lost or never arrived."""
        self._registry.register(worker, row)
        holding = set(worker.descriptor.holding)
        for flight in list(worker.flights.values()):
            if flight.key in worker.flights:
                self._reconcile(flight, is_held=flight.key in holding)
        worker.strays = holding - worker.flights.keys()
        for key in worker.strays:
            worker.tell(key, "cancel", error="The step has ended.")

    def gone(self, worker: Worker, error: str | None = None) -> None:
        """The node's process has ended. With an error, it will not be back."""
        worker.down_since = worker.down_since or self._clock()
        worker.outbox, worker.overdue = [], []
        self._registry.store(worker)
        if worker.false_starts is not None:
            worker.false_starts += 1
        for flight in list(worker.flights.values()):
            self._lose(flight, f"{worker.node} stopped while it ran")
        self._registry.mark(worker, error or worker.error)

    def _reconcile(self, flight: Flight, is_held: bool) -> None:
        worker, was_resumed = flight.worker, flight.resumed
        flight.resumed = False
        if not worker.descriptor.control:
            if was_resumed:  # it answers in order, so the result went to the router that died
                self._lose(flight, "the router stopped while it ran")
        elif flight.state.incarnation != worker.descriptor.incarnation and not flight.abandoned:
            self._lose(flight, f"{worker.node} stopped while it ran")
        elif not is_held and (flight.abandoned or (was_resumed and flight.cancelled)):
            self._lose(flight, flight.cancelled)
        elif not is_held and was_resumed:  # it holds every attempt until acknowledged, so this never came
            try:
                worker.send(flight, flight.scheduler.row_again(flight.state))
            except InputError as error:
                self._lose(flight, str(error))

    def _lose(self, flight: Flight, why: str) -> None:
        self._land(flight)
        if flight.abandoned:
            return
        if flight.cancelled and not flight.state.is_atomic:
            flight.scheduler.end(flight.state, error=flight.cancelled, cause=_unanswered(flight))
        else:
            flight.scheduler.lost(flight.state, flight.cancelled or why)

    # Cancelling, and time.

    def cancel(self, scheduler: Scheduler, state: StepState, reason: str) -> None:
        if (flight := self._flights.get(state)) is None:
            scheduler.end(state, error=reason)
        elif not flight.cancelled:
            flight.cancelled, flight.deadline = reason, self._clock() + _GRACE_SECONDS
            if flight.worker.descriptor.control:
                flight.worker.tell(flight.key, "cancel", error=reason)
            else:
                self._abandon(flight)

    def heed_deadlines(self) -> None:
        now = self._clock()
        for worker in self._registry.workers.values():
            if worker.down_since is not None and not worker.flights:
                self._on_silence(worker, now - worker.down_since)
            for flight in list(worker.flights.values()):
                if flight.deadline < now:
                    self._on_late(flight)
        self._registry.heed_silence()

    def postpone(self, seconds: float) -> None:
        for flight in self._flights.values():
            flight.deadline += seconds

    def _on_silence(self, worker: Worker, seconds: float) -> None:
        longest_step = worker.descriptor.timeout or self._timeout
        if worker.overdue and seconds > _HUNG_SECONDS:
            self._end_hang(worker, worker.overdue[0])
        elif worker.should_answer and not worker.descriptor.control and seconds > longest_step:
            # A plain agent may have taken up an attempt that counts as lost, and hang on that.
            worker.should_answer = False
            self._restart(worker.node)

    def _on_late(self, flight: Flight) -> None:
        if flight.abandoned:
            self._end_hang(flight.worker, flight.key)
        elif flight.cancelled:
            self._abandon(flight)
        elif not flight.requests:
            reason = f"timed out after {flight.timeout:g} s. Raise the step's `timeout`."
            self.cancel(flight.scheduler, flight.state, reason)

    def _end_hang(self, worker: Worker, key: Key) -> None:
        """Once for all that it holds, or its successor would be ended too."""
        worker.overdue = []
        for flight in worker.flights.values():
            if flight.abandoned:
                flight.deadline = math.inf
        if self._restart(worker.node):
            worker.down_since = self._clock()  # nothing more is sent until its successor registers
        else:
            run, step, _ = key
            self._registry.mark(worker, f"it hangs on step {step} of run {run}.")

    def _abandon(self, flight: Flight) -> None:
        del self._flights[flight.state]
        flight.abandoned, flight.deadline = True, self._clock() + _HUNG_SECONDS
        self._registry.store(flight.worker)
        flight.scheduler.end(flight.state, error=flight.cancelled, cause=_unanswered(flight))


def _next_in_turn(queue: Queue) -> tuple[Scheduler, StepState]:
    scheduler, states = next(iter(queue.items()))
    state = states.popleft()
    if states:
        queue.move_to_end(scheduler)
    else:
        del queue[scheduler]
    return scheduler, state


def _bring_call_forward(queue: Queue) -> bool:
    """A pause lets agents' calls through, since the running steps that it drains wait for them."""
    for scheduler, states in queue.items():
        if call := next((state for state in states if state.is_call or state.owner), None):
            states.remove(call)
            states.appendleft(call)
            queue.move_to_end(scheduler, last=False)
            return True
    return False


def _unanswered(flight: Flight) -> Cause:
    """An attempt that was never seen to stop may still take effect, so nothing repeats it unasked."""
    return "" if flight.state.risk == "read" else "unknown"
