"""All that can happen to a run, one model each. `WorkflowLog` is their form on the wire and in the journal.

The fields `step_id`, `input`, `output` and `message` are the row's own, and all others go into its `data`.
"""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from typing import Any, ClassVar, Literal, get_args

from pydantic import TypeAdapter

from switchboard.common.protocol.calls import KeptCall
from switchboard.common.protocol.commands import Mode
from switchboard.common.protocol.messages import Inexact, LogFields, Report, Risk, Usage, WorkflowLog
from switchboard.common.protocol.plan import RunSpec, Step, Turn
from switchboard.common.protocol.views import Phase, RepairAction, WaitKind

# Why a step failed, where that rules something out. `declined` is a rejection without a reason, and
# `unknown` an attempt that may have taken effect.
Cause = Literal["", "permanent", "unknown", "rejected", "declined"]
# Why steps run again: their `retries`, their `until`, a lost agent, an approval that no longer holds, a
# missing sandbox, a rung of the ladder, the step whose sub-pipeline they are in (`caller`), or `retry`,
# which continues some steps (`person`) and starts others anew (`fresh`).
Reason = Literal[
    "retries", "loop", "lost", "outdated", "outside", "retry", "patch", "replan", "caller", "person", "fresh"
]
Outcome = Literal["succeeded", "failed", "cancelled"]


@dataclass(slots=True)
class Accepted:
    name: ClassVar[str] = "accepted"
    spec: RunSpec
    input: str | None = None  # the request
    message: str = ""


@dataclass(slots=True)
class Planned:
    """A step whose id is known gets a new definition."""

    name: ClassVar[str] = "planned"
    steps: list[Step]
    edited: bool = False  # by the person who wrote them


@dataclass(slots=True)
class Advised:
    name: ClassVar[str] = "advice"
    mode: Mode
    reasons: list[str]
    followed: bool


@dataclass(slots=True)
class Thinking:
    name: ClassVar[str] = "thinking"
    phase: Phase
    step_id: str | None = None


@dataclass(slots=True)
class Thought:
    name: ClassVar[str] = "thought"
    phase: Phase
    usage: Usage
    failed: bool
    step_id: str | None = None
    output: Any = None  # a composed input, or whether the goal is met
    message: str = ""
    turn: Turn | None = None


@dataclass(slots=True)
class Called:
    """A model call has ended. Its step may have too."""

    name: ClassVar[str] = "called"
    call: KeptCall
    step_id: str | None = None
    attempt: int | None = None  # none for a call of the router's


@dataclass(slots=True)
class Expanded:
    name: ClassVar[str] = "expanded"
    step_id: str
    output: list[Any] | None = None  # the items; none if the earlier ones stay
    message: str = ""


@dataclass(slots=True)
class Started:
    name: ClassVar[str] = "started"
    step_id: str
    input: Any
    attempt: int
    risk: Risk
    worker: str
    incarnation: str
    output: dict[str, Any] | None = None  # the parameters of a sub-pipeline, whole
    copy: int = 0  # the number of the workspace's copy that it works on
    atomic: bool = False  # its action's only effect is one change set
    message: str = ""  # why a step with `sources` or `outputs` is not up to date


@dataclass(slots=True)
class Progressed:
    name: ClassVar[str] = "progress"
    step_id: str
    output: str


@dataclass(slots=True)
class Drafted:
    """The next piece of the run's answer."""

    name: ClassVar[str] = "answer"
    output: str
    restart: bool = False  # the pieces before it are void


@dataclass(slots=True)
class StepEnd:
    step_id: str
    output: Any = None
    message: str = ""
    seconds: float | None = None
    report: Report | None = None
    collected: bool = False  # its result is the list of its items' results


@dataclass(slots=True)
class Completed(StepEnd):
    name: ClassVar[str] = "completed"
    cached: bool = False  # the result is that of its last success
    input: Any = None  # resolved, if it is cached, and so never started


@dataclass(slots=True)
class Failed(StepEnd):
    name: ClassVar[str] = "failed"
    cause: Cause = ""
    again: bool = False  # its `retries` give it another attempt


@dataclass(slots=True)
class Skipped(StepEnd):
    name: ClassVar[str] = "skipped"
    cause: Literal["", "when"] = ""


@dataclass(slots=True)
class Cancelled(StepEnd):
    name: ClassVar[str] = "cancelled"


@dataclass(slots=True)
class Waiting:
    name: ClassVar[str] = "waiting"
    step_id: str
    input: Any
    message: str
    kind: WaitKind
    risk: Risk
    template: Any = None  # the input, if it can be edited; version 0.1 left its references unfilled
    ref: str = ""  # of a running agent's own request
    state: str | None = None  # of the step's preview


@dataclass(slots=True)
class Shown:
    """A person has been shown a waiting step's change as it is now."""

    name: ClassVar[str] = "shown"
    step_id: str
    state: str
    refused: str = ""  # the id of the approval that got this for an answer


@dataclass(slots=True)
class Approved:
    name: ClassVar[str] = "approved"
    step_id: str
    allow_agent: bool = False
    step: Step | None = None  # as the person edited it
    input: Any = None  # and what that resolves to
    risk: Risk | None = None  # set if the run's policy, and no person, answered a running agent
    state: str | None = None  # of the preview that was agreed to


@dataclass(slots=True)
class Rejected:
    name: ClassVar[str] = "rejected"
    step_id: str
    message: str
    cause: Cause


@dataclass(slots=True)
class Replied:
    name: ClassVar[str] = "replied"
    step_id: str
    output: str


@dataclass(slots=True)
class Released:
    """A clean-up may start, though not all that it waited for has succeeded."""

    name: ClassVar[str] = "released"
    step_id: str


@dataclass(slots=True)
class Edited:
    """A step that is to run again has been given another input."""

    name: ClassVar[str] = "edited"
    step_id: str
    step: Step


@dataclass(slots=True)
class Reset:
    name: ClassVar[str] = "reset"
    why: Reason
    steps: list[str]
    step_id: str | None = None  # the step that closes a loop
    message: str = ""
    replaced: dict[str, str | None] = field(default_factory=dict)  # each step's stand-in, or that it has none
    drop: list[str] = field(default_factory=list)
    turns: int | None = None  # of the run's request, the number that stay


@dataclass(slots=True)
class RoundBegan:
    name: ClassVar[str] = "round"
    action: RepairAction
    message: str


@dataclass(slots=True)
class Paused:
    name: ClassVar[str] = "paused"


@dataclass(slots=True)
class Stopping:
    name: ClassVar[str] = "stopping"
    status: Outcome
    message: str
    is_final: bool = False  # the clean-up stops too


@dataclass(slots=True)
class Finished:
    name: ClassVar[str] = "finished"
    status: Outcome
    output: Any = None
    message: str = ""
    inexact: Inexact | None = None


@dataclass(slots=True)
class Reopened:
    name: ClassVar[str] = "reopened"
    spec: RunSpec


@dataclass(slots=True)
class Forked:
    """The run goes on from another's history, and needs nothing more of that run."""

    name: ClassVar[str] = "forked"
    output: list[WorkflowLog]
    message: str = ""


@dataclass(slots=True)
class Undone:
    """A person has had files put back. The run has ended before, and stays as it ended."""

    name: ClassVar[str] = "undone"
    paths: list[str]
    steps: list[str]  # that had changed them
    message: str = ""


@dataclass(slots=True)
class Logged:
    """A remark, or an agent's own event. It changes nothing."""

    name: ClassVar[str] = "log"
    message: str = ""
    step_id: str | None = None


RunEvent = (
    Accepted
    | Planned
    | Advised
    | Thinking
    | Thought
    | Drafted
    | RoundBegan
    | Paused
    | Stopping
    | Finished
    | Reopened
    | Forked
)
StepEvent = (
    Started
    | Completed
    | Failed
    | Skipped
    | Cancelled
    | Expanded
    | Waiting
    | Approved
    | Rejected
    | Replied
    | Released
    | Edited
)
Event = RunEvent | StepEvent | Reset | Shown | Called | Progressed | Undone | Logged

KINDS: dict[str, type[Event]] = {kind.name: kind for kind in get_args(Event)}
_ROWS_OWN = ("step_id", "input", "output", "message")


def log_fields(event: Event) -> LogFields:
    """An event's part of its WorkflowLog. Optional data is left out while it has its default."""
    own, defaults = _layout(event.name)
    row: LogFields = {"status": event.name, "step_id": None, "input": None, "output": None, "message": ""}
    for name in own:
        row[name] = getattr(event, name)
    data = row["data"] = {}
    for name, default in defaults:
        value = getattr(event, name)
        if default is MISSING or (value is not default and value != default):
            data[name] = value
    return row


def event_of(log: WorkflowLog) -> Event:
    kind = KINDS.get(log.status, Logged)
    if kind is Logged:  # its data is an agent's, and may be anything
        return Logged(log.message or "", log.step_id)
    own = {"step_id": log.step_id, "input": log.input, "output": log.output, "message": log.message or ""}
    return _parser(log.status)(log.data | own)


@cache
def _layout(name: str) -> tuple[list[str], list[tuple[str, Any]]]:
    """The fields that are the row's own, and the others with their defaults."""
    kind = KINDS[name]
    own = [each.name for each in fields(kind) if each.name in _ROWS_OWN]
    defaults = [
        (each.name, each.default if each.default_factory is MISSING else each.default_factory())
        for each in fields(kind)
        if each.name not in _ROWS_OWN
    ]
    return own, defaults


@cache
def _parser(name: str) -> Callable[[dict[str, Any]], Event]:
    return TypeAdapter(KINDS[name]).validate_python
