"""One step's part of a run's state."""

from dataclasses import dataclass, field
from typing import Any

from switchboard.common.protocol.messages import Entry, Inexact, Risk, Usage
from switchboard.common.protocol.plan import Step
from switchboard.common.protocol.views import StepStatus, WaitKind

OPEN = ("pending", "running", "waiting")
REFUSALS = ("unknown", "declined", "rejected")  # causes that only a person can overrule


@dataclass(slots=True)
class Wait:
    kind: WaitKind
    message: str
    template: Any = None
    ref: str = ""  # set when a running agent asked


@dataclass(slots=True, eq=False)
class StepState:
    step: Step
    written: Step  # as its author gave it, before any repair or edit
    index: int
    round: int
    risk: Risk
    parent: "StepState | None" = None
    item: tuple[int, Any] | None = None  # position and value, for an item of `for_each`
    status: StepStatus = "pending"
    clears: bool = False  # its dependents may start
    unmet: int = 0  # dependencies that do not clear
    dependents: list["StepState"] = field(default_factory=list)
    children: list["StepState"] = field(default_factory=list)
    open: int = 0  # children that have not ended
    input: Any = None
    composed: Any = None
    approved: tuple[Any] | None = None  # the resolved input that a person agreed to
    wait: Wait | None = None
    replies: dict[str, tuple[Any, str | None]] = field(default_factory=dict)  # result and error, by ref
    attempts: int = 0
    worker: str = ""
    incarnation: str = ""
    started: float | None = None
    ended: float | None = None
    result: Any = None  # with `error`, outlives a reset, for the steps that repair or repeat this one
    error: str | None = None
    cause: str = ""  # of a failure: permanent, unknown, rejected or declined (no reason given)
    summary: str = ""
    inexact: dict[str, Inexact] = field(default_factory=dict)  # the fields of `result` that are not whole
    entries: tuple[Entry, ...] = ()
    marks: tuple[str, ...] = ()
    usage: Usage | None = None
    resets: tuple[str, ...] = ()  # why it ran again, since its last fresh start
    loops: int = 0
    replaced_by: str | None = None
    brief: str | None = None  # shared by the items of a `for_each` step

    @property
    def has_effects(self) -> bool:
        """Whether it has been sent, and may have changed something."""
        return self.attempts > 0 and (self.risk != "read" or any(each.has_effects for each in self.children))
