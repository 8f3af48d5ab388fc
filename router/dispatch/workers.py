"""One agent node as the router sees it, and the attempts that it holds."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from switchboard.common.protocol.messages import (
    FlowMessage,
    Kind,
    NodeDescriptor,
    addressed,
    control_row,
    flow_row,
)
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.step_state import StepState

Key = tuple[str, str, int]  # run, step, attempt
REMEMBERED = 16  # of a run's latest attempts with a plain agent


class Echo(NamedTuple):
    """All that tells a plain agent's results apart, if they do not name their attempt."""

    input: Any
    prev_result: Any


@dataclass(slots=True, eq=False)
class Flight:
    """An attempt that was sent, and is not yet answered."""

    key: Key
    scheduler: Scheduler
    state: StepState
    worker: "Worker"
    timeout: float
    deadline: float
    echo: Echo | None = None
    resumed: bool = False  # sent by an earlier router, so it may never have arrived
    requests: set[str] = field(default_factory=set)  # while any is open, the slot is free and the clock stops
    left: float = math.inf
    cancelled: str = ""
    abandoned: bool = False  # the step has ended without an answer, and only the slot is still taken

    @property
    def is_live(self) -> bool:
        """Whether what its agent says of it still counts."""
        return not self.abandoned and self.scheduler.run.holds(self.state)


@dataclass(eq=False)
class Worker:
    node: str  # the suffix of its channels; replicas differ in this, and share the descriptor's id
    descriptor: NodeDescriptor
    down_since: float | None  # none while it is registered
    error: str | None = None
    false_starts: int | None = 0  # restarts before its first registration
    flights: dict[Key, Flight] = field(default_factory=dict)
    busy: int = 0
    outbox: list[str] = field(default_factory=list)
    echoes: bool = False  # it is known to send `prev_result` back
    awaits_commit: bool = False  # the outbox has a row that may not go before the journal holds its cause
    taken: set[Key] = field(default_factory=set)  # results that the next commit holds
    acks: list[Key] = field(default_factory=list)  # those that are committed, until the agent is told
    strays: set[Key] = field(default_factory=set)  # attempts that it holds, and no run knows of
    earlier: WeakKeyDictionary[Scheduler, deque[Echo]] = field(default_factory=WeakKeyDictionary)
    overdue: list[Key] = field(default_factory=list)  # abandoned by an earlier router, and not heard of since
    should_answer: bool = False  # it has registered before, and has not been restarted for its silence

    @property
    def free(self) -> int:
        if self.down_since is not None or self.error:
            return 0
        return (self.descriptor.concurrency if self.descriptor.control else 1) - self.busy

    def send(self, flight: Flight, row: str) -> None:
        # A loop makes its items anew, and the agent must let go of an earlier one before it takes the next.
        if not (self.descriptor.control and flight.state.needs_no_record) or flight.key in self.taken:
            self.awaits_commit = True
        if self.descriptor.control:
            self.outbox.append(addressed(row, self.descriptor.incarnation))
        else:
            self.expect(flight, row)
            self.outbox.append(row)

    def expect(self, flight: Flight, row: str) -> None:
        sent = FlowMessage.model_validate_json(row)
        flight.echo = Echo(sent.input, sent.prev_result)
        self.remember(flight.scheduler, sent)

    def tell(self, key: Key, kind: Kind, **fields: Any) -> None:
        self.awaits_commit = True
        self.outbox.append(
            control_row(workflow_id=key[0], step_id=key[1], attempt=key[2], kind=kind, **fields)
        )

    def acknowledge(self, key: Key) -> None:
        if self.descriptor.control:
            self.taken.add(key)

    def note_commit(self) -> None:
        self.acks += self.taken
        self.taken.clear()
        self.awaits_commit = False

    def strays_of(self, run: str, state: StepState) -> int:
        """How many numbers after a step's latest attempt are in use here."""
        count = 0
        while (run, state.step.id, state.attempts + count + 1) in self.strays:
            count += 1
        return count

    def take_rows(self) -> list[str]:
        """All that there is to send. The acknowledgements share one row."""
        if self.acks:
            self.outbox.insert(0, flow_row(workflow_id="", kind="ack", input=self.acks))
        rows, self.outbox, self.acks = self.outbox, [], []
        return rows

    def match(self, message: FlowMessage) -> Flight | None:
        """The attempt that a message is about. None for a late, repeated or foreign one."""
        if self.descriptor.control or (message.step_id and message.attempt):
            return self.flights.get((message.workflow_id, message.step_id or "", message.attempt or 0))
        flight = next(iter(self.flights.values()), None)
        if (
            flight is None
            or message.workflow_id != flight.key[0]
            or message.step_id not in (None, flight.key[1])
        ):
            return None
        if self._is_anothers(message, flight):
            return None
        self.echoes |= message.prev_result is not None
        return flight

    def remember(self, scheduler: Scheduler, message: FlowMessage) -> None:
        echo = Echo(message.input, message.prev_result)
        self.earlier.setdefault(scheduler, deque(maxlen=REMEMBERED)).append(echo)

    def _is_anothers(self, message: FlowMessage, flight: Flight) -> bool:
        """An attempt that was given up for lost may still be answered, and any may be answered twice.

        An echo that fits no attempt is this one's: its agent has changed the input while working on it.
        """
        if flight.echo is None or self._repeats(message, flight.echo):
            return False
        return any(self._repeats(message, echo) for echo in self.earlier.get(flight.scheduler, ()))

    def _repeats(self, message: FlowMessage, echo: Echo) -> bool:
        omits_previous = message.prev_result is None and not self.echoes
        has_same_previous = omits_previous or message.prev_result == echo.prev_result
        return has_same_previous and message.input in (None, echo.input)
