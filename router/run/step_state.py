"""One step's part of a run's state."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from switchboard.common.protocol.events import Cause, Reason, Started
from switchboard.common.protocol.messages import Entry, Inexact, Report, Risk, Usage
from switchboard.common.protocol.plan import Step, Turn
from switchboard.common.protocol.views import StepStatus, WaitKind

OPEN = ("pending", "running", "waiting")
TURNED_DOWN: tuple[Cause, ...] = ("declined", "rejected")
REFUSALS: tuple[Cause, ...] = ("unknown", *TURNED_DOWN)  # only a person can overrule these
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 10


@dataclass(slots=True)
class Wait:
    kind: WaitKind
    message: str
    template: Any = None
    ref: str = ""  # set when a running agent asked
    seq: int = 0  # of the event that announced it
    shown: str | None = None  # the state of the preview that people know of
    refused: tuple[str, ...] = ()  # the ids of approvals that came too late for it


@dataclass(slots=True)
class Conversation:
    """The model's turns at one request."""

    turns: list[Turn] = field(default_factory=list)  # those that went on
    turns_before: int = 0  # the latest retry
    complete: bool = False  # no plan is being written

    @property
    def current(self) -> int:
        """The index of the turn that a new step belongs to."""
        return max(len(self.turns) - 1, 0) if self.complete else len(self.turns)

    def reopen(self) -> None:
        self.turns_before = len(self.turns)
        self.complete = self.complete or bool(self.turns)


@dataclass(slots=True)
class Frame:
    """One attempt at a sub-pipeline."""

    params: dict[str, Any]
    request: str
    is_troubled: bool = False  # a step has ended that holds back those after it
    halted: bool = False  # it has failed fast


_NOT_ENTERED = Frame({}, "")


@dataclass(slots=True, eq=False)
class StepState:
    step: Step
    written: Step  # as its author gave it, before any repair or edit
    index: int
    round: int
    risk: Risk
    parent: "StepState | None" = None
    item: tuple[int, Any] | None = None  # position and value, for an item of `for_each`
    turn: int = 0  # of the request that it was written for
    own_conversation: Conversation | None = None
    own_frame: Frame | None = None
    status: StepStatus = "pending"
    clears: bool = False  # its dependents may start
    unmet: int = 0  # dependencies that do not clear
    is_released: bool = False  # a clean-up, which may start in spite of them
    dependents: list["StepState"] = field(default_factory=list)
    children: list["StepState"] = field(default_factory=list)
    open: int = 0  # children that have not ended
    input: Any = None
    composed: Any = None
    approved: tuple[Any] | None = None  # the resolved input that a person agreed to
    approved_state: str | None = None  # and the state of its preview
    is_edited: bool = False  # in an approval, or for a retry
    is_inherited: bool = False  # its outcome is from the run that this one is a fork of
    wait: Wait | None = None
    replies: dict[str, tuple[Any, str | None]] = field(default_factory=dict)  # result and error, by ref
    attempts: int = 0
    copy: int = 0  # the number of the workspace's copy that its latest attempt works on
    is_atomic: bool = False  # that attempt's only effect is a change set, which a crash cannot split
    is_undone: bool = False  # a person has had its files put back
    worker: str = ""
    incarnation: str = ""
    started: float | None = None
    ended: float | None = None
    result: Any = None  # with `error`, outlives a reset, for the steps that repair or repeat this one
    error: str | None = None
    traceback: str = ""  # of `error`
    cause: Cause = ""
    summary: str = ""
    inexact: dict[str, Inexact] = field(default_factory=dict)  # the fields of `result` that are not whole
    entries: tuple[Entry, ...] = ()
    marks: tuple[str, ...] = ()
    made: dict[str, str] | None = None  # see Report
    cached: bool = False
    usage: Usage | None = None
    resets: tuple[Reason, ...] = ()  # why it ran again, since its last fresh start
    loops: int = 0
    replaced_by: str | None = None
    brief: str | None = None  # shared by the items of a `for_each` step

    @property
    def conversation(self) -> Conversation:
        """That of a step with a `request`."""
        self.own_conversation = self.own_conversation or Conversation()
        return self.own_conversation

    @property
    def owner(self) -> "StepState | None":
        """The step whose `request` this one serves."""
        is_delegated = self.parent and not self.item and self.parent.step.request is not None
        return self.parent if is_delegated else None

    @property
    def own_name(self) -> str:
        """Its id, without those of the steps that it is under."""
        return self.step.id.rpartition(".")[2]

    @property
    def name_in_files(self) -> str:
        """Its id, without the numbers of items, which shift."""
        return ".".join(each.own_name for each in reversed(self.lineage()) if not each.item)

    def lineage(self) -> list["StepState"]:
        """Itself, and then the steps that it is under."""
        return [self, *self.parent.lineage()] if self.parent else [self]

    @property
    def frame(self) -> Frame:
        """That of a step with a `pipeline`."""
        return self.own_frame or _NOT_ENTERED

    @property
    def caller(self) -> "StepState | None":
        """The step whose `pipeline` this one is a step of."""
        is_called = self.parent and not self.item and self.parent.step.pipeline is not None
        return self.parent if is_called else None

    @property
    def is_call(self) -> bool:
        """Whether a running agent asked for it."""
        return self.parent is not None and not self.parent.step.works_through_children

    @property
    def is_ready(self) -> bool:
        return not self.unmet or self.is_released

    @property
    def cleans_up(self) -> bool:
        """Whether it has `always`, or is part of a step that has."""
        return self.step.always or (self.parent is not None and self.parent.cleans_up)

    def enclosing(self) -> list["StepState"]:
        """The steps that it is under."""
        return self.lineage()[1:]

    def family(self) -> Iterator["StepState"]:
        """Itself and its children, at any depth."""
        yield self
        for child in self.children:
            yield from child.family()

    @property
    def has_effects(self) -> bool:
        """Whether it has been sent, and may have changed something."""
        if self.copy and self.cause in TURNED_DOWN:
            return False
        return self.attempts > 0 and (self.risk != "read" or any(each.has_effects for each in self.children))

    @property
    def needs_no_record(self) -> bool:
        """Whether its attempt could begin, be forgotten in a crash and begin again, with no harm done.

        What a model chose counts towards its run's exposure, and a copy or a stamp outlasts its attempt.
        """
        leaves_traces = self.is_atomic or self.approved or self.step.is_incremental
        return self.risk == "read" and self.step.author == "person" and not leaves_traces

    @property
    def is_with_agent(self) -> bool:
        """Whether an agent holds it: at work, or waiting for the answer to a request of its own."""
        if self.step.works_through_children:
            return False
        return self.status == "running" or bool(self.wait and self.wait.ref)

    @property
    def current_copy(self) -> int:
        return self.copy if self.is_with_agent else 0

    @property
    def leave(self) -> str:
        """What allowing its agent adds to the run's `allow`. From a diff, that covers only other diffs."""
        return f"{self.step.agent} in the sandbox" if self.current_copy else self.step.agent

    @property
    def lost_in_a_row(self) -> int:
        """How many of its latest attempts ended with their agent."""
        return sum(1 for _ in takewhile(lambda why: why == "lost", reversed(self.resets)))

    @property
    def is_orphan(self) -> bool:
        return self.parent is not None and self.parent.status not in OPEN

    @property
    def pause_before_attempt(self) -> float:
        """It doubles with each of the step's `retries`."""
        if self.resets[-1:] != ("retries",):
            return 0
        doublings = self.resets.count("retries") - 1
        return min(_FIRST_PAUSE_SECONDS * 2.0**doublings, _LONGEST_PAUSE_SECONDS)

    def begin(self, event: Started, time: float) -> None:
        self.input, self.attempts, self.risk = event.input, event.attempt, event.risk
        self.worker, self.incarnation, self.copy = event.worker, event.incarnation, event.copy
        self.is_atomic, self.is_undone = event.atomic or bool(event.copy), False
        self.started, self.ended = time, None
        self.result, self.error, self.cause, self.inexact = None, None, "", {}

    def take(self, report: Report) -> None:
        """A later attempt resolves the step's earlier issues, and replaces its entries of the same key."""
        keys = {entry.key for entry in report.entries if entry.key}
        repeated = set(report.entries)
        kept = (e for e in self.entries if e.kind != "issue" and e.key not in keys and e not in repeated)
        self.entries, self.summary = (*kept, *report.entries), report.summary
        self.inexact, self.marks = report.inexact, tuple(report.marks)

    def spend(self, usage: Usage) -> None:
        self.usage = self.usage or Usage()
        self.usage.add(usage)

    def reset(self, why: Reason, closes_loop: bool) -> None:
        self.replaced_by, self.cached = None, False
        self.is_inherited = False
        if why not in ("retries", "loop", "lost", "outdated", "outside"):
            self.is_released = False
        if why in ("loop", "fresh", "caller", "person"):
            self.resets, self.composed = (), None
            self.loops = self.loops + 1 if closes_loop else 0
        else:
            self.resets = (*self.resets, why)
        if why in ("loop", "fresh"):
            self.own_conversation = self.own_frame = None
        elif self.own_conversation:
            self.own_conversation.reopen()
        if why in ("fresh", "caller", "person"):
            self.result, self.error, self.inexact = None, None, {}
        if why != "lost":  # a step that was lost gets its earlier replies back, and keeps its approval
            self.replies, self.approved, self.approved_state = {}, None, None
