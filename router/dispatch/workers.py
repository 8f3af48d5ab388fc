"""One agent node as the router sees it, and the attempts that it holds."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from switchboard.common.protocol.messages import FlowMessage, Kind, NodeDescriptor, control_row, flow_row
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.step_state import StepState

Key = tuple[str, str, int]  # run, step, attempt


@dataclass(slots=True, eq=False)
class Flight:
    """An attempt that was sent, and is not yet answered."""

    key: Key
    scheduler: Scheduler
    state: StepState
    worker: "Worker"
    timeout: float
    deadline: float
    row: str = ""  # for a plain agent, whose results are known only by what they echo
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
    acks: list[Key] = field(default_factory=list)
    answered: deque[tuple[Any, ...]] = field(default_factory=lambda: deque(maxlen=8))

    @property
    def free(self) -> int:
        if self.down_since is not None or self.error:
            return 0
        return (self.descriptor.concurrency if self.descriptor.control else 1) - self.busy

    def tell(self, key: Key, kind: Kind, **fields: Any) -> None:
        self.outbox.append(
            control_row(workflow_id=key[0], step_id=key[1], attempt=key[2], kind=kind, **fields)
        )

    def acknowledge(self, key: Key) -> None:
        if self.descriptor.control:
            self.acks.append(key)

    def take_rows(self) -> list[str]:
        """All that there is to send. The acknowledgements share one row."""
        if self.acks:
            self.outbox.append(flow_row(workflow_id="", kind="ack", input=self.acks))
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
        echo = (message.workflow_id, message.input, message.prev_result, message.result, message.error)
        if flight.row and echo in self.answered:
            sent = FlowMessage.model_validate_json(flight.row)
            if message.input not in (None, sent.input) or (
                message.prev_result != sent.prev_result and self.echoes
            ):
                return None
        self.answered.append(echo)
        self.echoes |= message.prev_result is not None
        return flight
