"""A run as callers see it. HTTP, MCP, the CLI and the workbench all show these shapes."""

from typing import Any, Literal

from typing_extensions import TypedDict

from switchboard.common.protocol.commands import Mode
from switchboard.common.protocol.messages import Author, Risk

RunStatus = Literal["running", "waiting", "succeeded", "failed", "cancelled"]
StepStatus = Literal["pending", "running", "waiting", "succeeded", "failed", "skipped", "cancelled"]
ListedStatus = Literal[RunStatus, "preview", ""]  # to search by; a preview is not among those that succeeded
WaitKind = Literal["approval", "question", "unknown"]
Phase = Literal["plan", "compose", "patch", "replan", "judge", "answer"]  # what the router's model is doing
RepairAction = Literal["retry", "patch", "replan"]


class UsageView(TypedDict):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    calls: int
    cost: float  # in US dollars, of the calls whose price is known
    unpriced: int  # the other calls


class CallView(TypedDict):
    id: str
    step: str | None
    attempt: int | None  # null for a call of the router's
    phase: str  # the router's, or `agent`
    model: str
    provider: str
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]]
    reply: str
    tool_calls: list[dict[str, Any]]
    error: str | None
    truncated: bool  # a token limit cut the reply
    tokens: int
    prompt_tokens: int
    cached_tokens: int  # of those
    completion_tokens: int
    started: float
    seconds: float
    cost: float | None  # in US dollars; null if the price is unknown


class WaitView(TypedDict):
    kind: WaitKind  # `unknown`: a crash hid the outcome; approving runs the step again
    message: str  # why it waits, or the question
    purpose: str  # what its input was composed for, or the task of the step that asked for it; may be empty
    template: Any  # the resolved input, which an edit replaces; null if it cannot be edited
    seq: int  # for an answer to name


class Diff(TypedDict):
    diff: str | None
    version: str | None  # for an approval to name; null unless the step waits


class StepView(TypedDict):
    id: str
    agent: str
    input: Any  # resolved once the step has started or waits
    status: StepStatus
    cached: bool  # it succeeded without running, as it was up to date; of `for_each`, every item did
    result: Any
    inexact: dict[str, str]  # the fields of the result that are cut or not UTF-8, each with why
    error: str | None
    traceback: str | None  # of an exception in the agent's own code
    attempts: int
    started: float | None
    ended: float | None
    after: list[str]
    stage: str | None
    parent: str | None  # for an item of `for_each`, a step of a sub-pipeline, or a tool call
    pipeline: str | None  # the file that it runs, with `input` as the parameters
    always: bool
    inherited: bool  # its outcome is from the run that this one is a fork of
    item: Any  # the value of an item of `for_each`
    turn: int  # of the request that it was written for, from 1
    edited: bool  # in an approval, or for a retry
    author: Author
    risk: Risk
    round: int
    tolerated: bool
    replaced_by: str | None
    usage: UsageView | None
    wait: WaitView | None


class RejectedStep(TypedDict):
    id: str
    input: Any
    message: str


class RoundView(TypedDict):
    round: int
    action: RepairAction
    message: str
    rejected: list[RejectedStep]


class EntryView(TypedDict):
    kind: str
    text: str
    key: str
    steps: list[str]
    conflict: bool


class Advice(TypedDict):
    mode: Mode
    reasons: list[str]
    followed: bool


class EarlierAnswer(TypedDict):
    """Of a run that succeeded, and was then retried."""

    answer: Any
    ended: float


class RunSummary(TypedDict):
    id: str
    status: RunStatus
    title: str  # the request, or the pipeline's name
    mode: Mode
    created: float
    ended: float | None
    error: str | None
    step_count: int
    tokens: int
    cost: float | None  # in US dollars; null if the price of any call is unknown
    seconds: float | None  # spent running, without waits for a person or a retry; null until it ends
    file: str
    preview: bool  # it only made a plan


class RunView(RunSummary):
    answer: Any
    earlier_answers: list[EarlierAnswer]  # the last stays the `answer` until a retry has another
    inexact: str | None  # why the answer is not exactly what was printed; `/answer` then has the bytes
    usage: UsageView
    steps: list[StepView]
    query: str
    attachments: list[dict[str, Any]]
    name: str
    project_file: str  # `file`, if it is a path from the project's folder
    params: dict[str, Any]  # those that the caller gave
    workspace: str
    allow: list[str]
    follows: str | None
    forked_from: str | None
    cleaning_up: bool  # its outcome is settled, and steps with `always` still run
    seq: int  # of the last event that this view holds
    thinking: Phase | None
    draft: str  # the answer so far, while it streams
    rounds: list[RoundView]
    state: list[EntryView]
    advice: Advice | None
    hint: str  # what to try after a failure


class Checked(TypedDict):
    """A valid pipeline, before it runs."""

    name: str
    steps: list[StepView]
    advice: Advice
    mermaid: str


class Forecast(TypedDict):
    """What a run would do with one step or item."""

    id: str
    item: Any
    outcome: Literal["run", "cached", "skip", "maybe"]  # `maybe`: that depends on a step that runs first
    why: str


class DryRunView(Checked):
    forecast: list[Forecast]


class InboxItem(TypedDict):
    run: RunSummary
    step: StepView
    workspace: str
    rounds: list[RoundView]


class Preference(TypedDict):
    id: int
    agent: str
    text: str
    confidence: float
    in_use: bool  # false if prompts leave it out: it is doubted, or others fill the room


class AgentLoad(TypedDict):
    id: str
    error: str | None
    busy: int
    queued: int


class Status(TypedDict):
    ready: bool  # the agents have registered
    temporary: bool
    paused: bool
    dataflow: str
    error: str | None  # why the journal cannot be written
    running: int
    waiting: int
    in_flight: int
    agents: list[AgentLoad]
    schedules: list[dict[str, Any]]
