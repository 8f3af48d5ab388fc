"""Flow control: queues steps for each agent, and follows every attempt until it is answered or lost."""

import time
from collections import OrderedDict, deque
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.protocol.messages import FlowMessage
from switchboard.router.dispatch.registry import Registry
from switchboard.router.dispatch.workers import Flight, Worker
from switchboard.router.run import inputs
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.step_state import StepState

_GRACE_SECONDS = 5  # for a cancelled action to clean up, and hand in its partial result
_HUNG_SECONDS = 20
_BATCH = 50  # rows to an agent per turn, so that it works on these while the next are prepared
_FREE = attrgetter("free")


class Dispatcher:
    def __init__(self, registry: Registry, timeout: float, restart: Callable[[str], bool]) -> None:
        self.registry = registry
        self.timeout = timeout
        self.restart = restart
        self.queues: dict[str, OrderedDict[Scheduler, deque[StepState]]] = {}
        self.flights: dict[StepState, Flight] = {}
        self.touched: dict[Scheduler, None] = {}  # runs that have something to advance on
        self.paused = False
        self.has_more = False  # for the next turn

    def queue(self, run: Scheduler, state: StepState) -> None:
        runs = self.queues.get(state.step.agent) or self.queues.setdefault(state.step.agent, OrderedDict())
        (runs.get(run) or runs.setdefault(run, deque())).append(state)

    def pump(self) -> None:
        """Fills the free slots. Runs take turns, so a large one cannot starve a small one."""
        for agent, runs in self.queues.items():
            workers = self.registry.serving.get(agent, [])
            unavailable = bool(runs) and all(worker.error for worker in workers)
            while runs:
                worker = workers[0] if len(workers) == 1 else max(workers, key=_FREE, default=None)
                if not unavailable and (
                    worker is None or worker.free <= 0 or (self.paused and self._holds(runs))
                ):
                    break
                if worker and len(worker.outbox) >= _BATCH:
                    self.has_more = True
                    break
                run, states = next(iter(runs.items()))
                state = states.popleft()
                runs.move_to_end(run) if states else runs.pop(run)
                self.touched[run] = None
                if worker and not unavailable:
                    self._send(run, state, worker)
                elif run.dequeue(state):
                    cause = worker.error if worker else "it is not in the dataflow."
                    run.end(state, error=f"agent '{agent}' is unavailable: {cause}", cause="permanent")

    def _holds(self, runs: OrderedDict[Scheduler, deque[StepState]]) -> bool:
        """A pause lets child steps through, since the running steps that it drains wait for them."""
        for run, states in runs.items():
            for state in (state for state in states if state.parent and not state.item):
                states.remove(state)
                states.appendleft(state)
                runs.move_to_end(run, last=False)
                return False
        return True

    def _send(self, run: Scheduler, state: StepState, worker: Worker) -> None:
        if (row := run.start(state, worker.node, worker.descriptor.incarnation)) is not None:
            self._launch(run, state, worker).row = "" if worker.descriptor.control else row
            worker.outbox.append(row)

    def _launch(self, run: Scheduler, state: StepState, worker: Worker) -> Flight:
        timeout = state.step.timeout or worker.descriptor.timeout or self.timeout
        key = (run.id, state.step.id, state.attempts)
        flight = Flight(key, run, state, worker, timeout, time.monotonic() + timeout)
        self.flights[state] = worker.flights[key] = flight
        worker.busy += 1
        return flight

    def _land(self, flight: Flight) -> None:
        worker = flight.worker
        del worker.flights[flight.key]
        worker.busy -= not flight.requests
        if flight.abandoned:
            if worker.down_since is None:
                self.registry.mark(worker, worker.descriptor.error)
        else:
            del self.flights[flight.state]
        self.touched[flight.run] = None

    def adopt(self, run: Scheduler) -> None:
        """Takes over the attempts that an earlier router sent."""
        for state in [*run.running.values(), *run.waiting.values()]:
            if state.step.for_each is not None or (state.wait and not state.wait.ref):
                continue
            worker = self.registry.workers.get(state.worker)
            if worker is None or worker.down_since is None:
                run.lost(state, "the dataflow stopped while it ran")
                continue
            flight = self._launch(run, state, worker)
            flight.resumed = True
            if state.wait:
                self.hold(flight, state.wait.ref)
            if run.stopping:
                self.cancel(run, state, run.stopping[1])

    def reconcile(self, worker: Worker) -> None:
        """After a registration, tells the attempts that run from those that were lost or never arrived."""
        descriptor, holding = worker.descriptor, set(worker.descriptor.holding)
        for flight in list(worker.flights.values()):
            if not descriptor.control:
                if flight.resumed:  # it answers in order, so the result went to the router that died
                    self._lose(flight, "the router stopped while it ran")
            elif flight.state.incarnation != descriptor.incarnation and not flight.abandoned:
                self._lose(flight, f"{worker.node} stopped while it ran")
            elif flight.key not in holding and (flight.abandoned or (flight.resumed and flight.cancelled)):
                self._lose(flight, flight.cancelled)
            elif flight.resumed and flight.key not in holding:
                self._resend(flight)
            flight.resumed = False
        for key in holding - worker.flights.keys():
            worker.tell(key, "cancel", error="The step has ended.")

    def _resend(self, flight: Flight) -> None:
        """An agent holds every attempt until it is acknowledged, so this one never reached it."""
        run, state = flight.run, flight.state
        try:
            resolved = inputs.resolve(run, state, self.registry.catalog)
            flight.worker.outbox.append(inputs.message_row(run, state, resolved, state.attempts))
        except InputError as error:
            self._lose(flight, str(error))

    def gone(self, worker: Worker, error: str | None = None) -> None:
        """The node's process has ended. With an error, it will not be back."""
        worker.down_since = worker.down_since or time.monotonic()
        worker.outbox = []
        if worker.false_starts is not None:
            worker.false_starts += 1
        for flight in list(worker.flights.values()):
            self._lose(flight, f"{worker.node} stopped while it ran")
        self.registry.mark(worker, error or worker.error)

    def _lose(self, flight: Flight, why: str) -> None:
        self._land(flight)
        if flight.abandoned:
            return
        if flight.cancelled:
            flight.run.end(flight.state, error=flight.cancelled, cause=_unanswered(flight))
        else:
            flight.run.lost(flight.state, why)

    def finish(self, flight: Flight, message: FlowMessage) -> None:
        self._land(flight)
        if not flight.abandoned:
            error, report = message.error or None, message.report
            if message.error == "" and message.result is None:
                error = "The agent failed, and gave no reason."
            still_going = flight.cancelled and error and report and not report.retryable
            flight.run.end(
                flight.state, message.result, error, report, _unanswered(flight) if still_going else ""
            )

    def hold(self, flight: Flight, ref: str) -> None:
        """A step that waits for a child or a person frees its slot, and its timeout pauses."""
        if not flight.requests:
            flight.worker.busy -= 1
            flight.left = flight.deadline - time.monotonic()
        flight.requests.add(ref)

    def reply(self, state: StepState, ref: str, result: Any, error: str | None) -> bool:
        """Returns whether an agent still holds the step."""
        flight = self.flights.get(state)
        if flight and ref in flight.requests:
            flight.requests.remove(ref)
            flight.worker.tell(flight.key, "reply", ref=ref, result=result, error=error)
            if not flight.requests:
                flight.worker.busy += 1
                flight.deadline = flight.deadline if flight.cancelled else time.monotonic() + flight.left
        return flight is not None

    def cancel(self, run: Scheduler, state: StepState, reason: str) -> None:
        if (flight := self.flights.get(state)) is None:
            run.end(state, error=reason)
        elif not flight.cancelled:
            flight.cancelled, flight.deadline = reason, time.monotonic() + _GRACE_SECONDS
            if flight.worker.descriptor.control:
                flight.worker.tell(flight.key, "cancel", error=reason)
            else:
                self._abandon(flight)

    def _abandon(self, flight: Flight) -> None:
        del self.flights[flight.state]
        flight.abandoned, flight.deadline = True, time.monotonic() + _HUNG_SECONDS
        flight.run.end(flight.state, error=flight.cancelled, cause=_unanswered(flight))

    def check(self, now: float) -> None:
        """Acts on the deadlines that have passed."""
        for worker in self.registry.workers.values():
            for flight in [flight for flight in worker.flights.values() if flight.deadline < now]:
                if flight.abandoned:
                    flight.deadline = float("inf")
                    if not self.restart(worker.node):
                        self.registry.mark(
                            worker, f"it hangs on step {flight.key[1]} of run {flight.key[0]}."
                        )
                elif flight.cancelled:
                    self._abandon(flight)
                elif not flight.requests:
                    self.cancel(
                        flight.run,
                        flight.state,
                        f"timed out after {flight.timeout:g} s. Raise the step's `timeout`.",
                    )

    def postpone(self, seconds: float) -> None:
        for flight in self.flights.values():
            flight.deadline += seconds

    @property
    def in_flight(self) -> int:
        return sum(not flight.requests for flight in self.flights.values())


def _unanswered(flight: Flight) -> str:
    """An attempt that was never seen to stop may still take effect, so nothing repeats it unasked."""
    return "" if flight.state.risk == "read" else "unknown"
