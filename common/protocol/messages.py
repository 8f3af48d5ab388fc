"""The rows that nodes exchange: one JSON object per row of an Arrow Utf8 array."""

import hashlib
import json
from contextvars import ContextVar
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler, field_validator, model_validator
from pydantic_core import SchemaSerializer, core_schema, to_json

from switchboard.common.secrets.known import secrets_in

Risk = Literal["read", "write", "execute"]
Author = Literal["person", "model"]
# What a result holds: the user's own text, text from outside, or only what the step was given by its run.
Origin = Literal["private", "public", "derived"]
Schema = dict[str, Any]
RISKS: tuple[Risk, ...] = ("read", "write", "execute")

Prompt = Annotated[str, Field(json_schema_extra={"x-prompt": True})]
"""The field that takes a step's `prompt`. Without one, it is the first required text field."""

ADVANCED = Field(json_schema_extra={"x-advanced": True})
"""`Annotated[int, ADVANCED]` marks an optional field that the planner is not offered."""


class Row(BaseModel):
    model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True, defer_build=True)

    def row(self, brief: bool = False) -> str:
        """`brief` leaves out the fields that were never set, in nested rows too."""
        return self.__pydantic_serializer__.to_json(self, exclude_unset=brief).decode()


class Template:
    """A text field whose inserted values arrive apart: `parts[0]`, `values[0]`, `parts[1]`, and so on."""

    def __init__(self, parts: list[str], values: list[str], chosen: list[bool] | None = None) -> None:
        self.parts = parts
        self.values = values
        self.chosen = chosen or [False] * len(values)  # by a person, as a pipeline's parameter
        self.files: list[int] = []  # which of the values are files, each by the path of a copy

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: GetCoreSchemaHandler) -> Any:
        def build(value: Any) -> "Template":
            if isinstance(value, str):
                return cls([value], [])
            template = cls(value["parts"], list(value["values"]), value.get("chosen"))
            template.files = value.get("files", [])
            return template

        return core_schema.no_info_plain_validator_function(build)

    @classmethod
    def __get_pydantic_json_schema__(cls, _schema: Any, _handler: Any) -> Schema:
        return {"type": "string", "x-template": True}


class Example(Row):
    """A request and the input that serves it. The planner learns an action from these alone."""

    request: str
    input: dict[str, Any]


class Sends(Row):
    """Which of an action's inputs reach servers that the user did not choose, by name."""

    model_config = ConfigDict(extra="forbid")

    addresses: list[str] = Field(default_factory=list)  # each holds one that is fetched, or a list
    words: list[str] = Field(default_factory=list)  # go out as they are, as a search's do
    goal: str = ""  # goes out as words, if the step has no address
    follows: str = ""  # holds the most pages that the step fetches by its own choice
    picks: int = Field(0, ge=0)  # the same as a fixed number, if the step has no address


class Action(Row):
    name: str
    description: str = ""
    inputs: Schema = Field(default_factory=dict, alias="schema")
    risk: Risk = "read"
    examples: list[Example] = Field(default_factory=list)
    answers: bool = False  # the result is prose that can stand as a run's answer
    hidden: bool = False  # callable, but not offered to the planner
    atomic: bool = False  # its only effect is one `context.changes.apply`
    previews: bool = False  # it can say what it would change
    on_copy_unless: list[str] | None = None  # it can work on a copy, unless one of these inputs is set
    result: Origin = "private"
    sends: Sends | None = None

    @model_validator(mode="after")
    def _sends_its_own_inputs(self) -> "Action":
        sends = self.sends
        named = [*sends.addresses, *sends.words, sends.goal, sends.follows] if sends else []
        if unknown := [name for name in named if name and name not in self.inputs.get("properties", {})]:
            raise ValueError(f"`sends` names '{unknown[0]}', which is no input of {self.name}.")
        return self


class NodeDescriptor(Row):
    id: str = Field(min_length=1)
    description: str = ""
    inputs: Schema = Field(default_factory=dict)
    outputs: Any = None
    aggregate: bool = False
    actions: list[Action] = Field(default_factory=list)
    concurrency: int = Field(1, ge=1)
    risk: Risk = "read"
    control: bool = False
    alias: str = ""
    persona: str = ""  # offered to the planner as its voice
    timeout: float | None = None  # for steps that state none
    uses_model: bool = False  # gets the brief and preferences
    uses_workspace: bool = False  # is never load-balanced
    uses_environment: bool = False  # gets the caller's variables
    displays: bool = False  # shows its input to people, so markers and replaced bytes may be in it
    uses_context: bool = True  # gets `context`
    uses_previous: bool = True  # gets `prev_result` too, which may be large
    checks_files: bool = False  # takes steps with `sources` or `outputs`
    revision: str = ""  # differs whenever its code, its settings or its model does
    error: str | None = None  # why the agent is unavailable
    incarnation: str = ""
    holding: list[tuple[str, str, int]] = Field(default_factory=list)  # run, step, attempt

    @field_validator("inputs", mode="before")
    @classmethod
    def _parse_schema(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value or {}
        return json.loads(value) if value.lstrip().startswith("{") else {"description": value}


class Usage(Row):
    prompt_tokens: int = Field(0, ge=0, lt=1 << 40)
    completion_tokens: int = Field(0, ge=0, lt=1 << 40)
    total_tokens: int = 0
    calls: int = 0
    cost: float = 0  # in US dollars, of the calls whose price is known
    unpriced: int = 0  # the other calls

    def add(self, other: "Usage") -> None:
        self.prompt_tokens += other.prompt_tokens
        self.completion_tokens += other.completion_tokens
        self.total_tokens = self.prompt_tokens + self.completion_tokens
        self.calls += other.calls
        self.cost += other.cost
        self.unpriced += other.unpriced

    def beyond(self, counted: "Usage | None" = None) -> "Usage":
        """What is left to count. Tokens that were reported without a cost have an unknown one."""
        before = dict(counted or Usage())
        rest = Usage(**{name: max(0, own - before[name]) for name, own in self})
        if (rest.prompt_tokens or rest.completion_tokens) and not (rest.cost or rest.unpriced):
            rest.unpriced = rest.calls or 1
        return rest


class CallFacts(Row):
    """All about a model call but its content."""

    phase: str = ""
    model: str = ""
    provider: str = ""
    error: str | None = None
    truncated: bool = False  # a token limit cut the reply
    prompt_tokens: int = Field(0, ge=0, lt=1 << 40)
    cached_tokens: int = 0  # of those
    completion_tokens: int = Field(0, ge=0, lt=1 << 40)
    started: float = Field(0, allow_inf_nan=False)
    seconds: float = Field(0, allow_inf_nan=False)
    cost: float | None = Field(None, ge=0, allow_inf_nan=False)  # none if the price is unknown

    @property
    def usage(self) -> Usage:
        """A call that failed before any reply used nothing."""
        tokens = self.prompt_tokens + self.completion_tokens
        if self.error is not None and not tokens:
            return Usage()
        return Usage(
            prompt_tokens=self.prompt_tokens,
            completion_tokens=self.completion_tokens,
            total_tokens=tokens,
            calls=1,
            cost=self.cost or 0,
            unpriced=int(self.cost is None),
        )


class ModelCall(CallFacts):
    """One request to a model, and what came of it."""

    messages: list[dict[str, Any]] = Field(default_factory=list)
    tools: list[dict[str, Any]] = Field(default_factory=list)
    reply: str = ""
    tool_calls: list[dict[str, Any]] = Field(default_factory=list)


class Entry(Row):
    """One item of a run's shared state. Decisions that share a `key` and differ are in conflict."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["decision", "fact", "artifactRef", "issue", "resource"]
    text: str = Field(min_length=1, max_length=4000)
    key: str = Field("", max_length=200)
    supersedes: str = ""  # the key or the text of an entry that this one replaces

    @model_validator(mode="before")
    @classmethod
    def _accept_type(cls, value: Any) -> Any:
        return {"kind": value["type"], **value} if isinstance(value, dict) and "type" in value else value


class Inexact(Row):
    """Why a text in a result is fit to be shown, but not to be used."""

    why: str
    is_cut: bool = True  # otherwise it is all there, with some bytes replaced
    intact_tail: int = 0  # characters at its end that are exact
    file: str = ""  # the exact bytes, under .switchboard/runs on the agent's machine


class Report(Row):
    """What an agent says about a step, beside its result."""

    summary: str = ""
    entries: list[Entry] = Field(default_factory=list)
    usage: Usage | None = None
    counted: Usage | None = None  # the part of `usage` that was sent as model calls
    marks: list[str] = Field(default_factory=list)  # count as seen once the run succeeds
    retryable: bool = True
    traceback: str = Field("", exclude_if=lambda text: not text)  # of an error that nobody meant, for people
    applied: bool = False  # it applied a change set
    needs_outside: bool = False  # it got no copy to work on, and so did nothing
    inexact: dict[str, Inexact] = Field(default_factory=dict)  # by field of the result
    made: dict[str, str] = Field(default_factory=dict)  # a digest for each of `outputs`, or else one for ""


Digests = dict[str, str]  # by what each is of, in words for a person


class Stamp(Row):
    """All that a step's success rested on."""

    slot: str = ""  # names the step across runs
    given: Digests = Field(default_factory=dict)  # by the router
    code: Digests = Field(default_factory=dict)  # by path
    setup: Digests = Field(default_factory=dict)  # the rest of what only the agent knows
    sources: Digests = Field(default_factory=dict)  # by path
    outputs: Digests = Field(default_factory=dict)
    called: Digests = Field(default_factory=dict)  # the `revision` of each agent that it called
    hashes: dict[str, str] = Field(default_factory=dict)  # of large files, by their status


class Tracked(Row):
    """A step's `sources` and `outputs`, as globs, with what its agent needs to stamp it."""

    slot: str = ""
    given: Digests = Field(default_factory=dict)
    salt: str  # of every digest, so that none lets a secret be guessed
    sources: list[str]
    outputs: list[str]
    last: Stamp | None = None
    input: Any = None  # in a `check`, for an agent that gets the caller's variables


class Finding(Row):
    """An agent's answer to whether one step is up to date."""

    why: str = ""  # it is not
    hashes: dict[str, str] = Field(default_factory=dict)


class StepContext(Row):
    """What the router tells an agent about a step, beside its input."""

    workspace: str = ""
    path: str = ""  # the caller's PATH
    umask: int | None = None  # the caller's
    environment: dict[str, str] | None = None  # the caller's, if the run has one
    withheld: dict[str, str] = Field(default_factory=dict)  # why `prev_result` or `aggregated` is missing
    origins: dict[str, str] = Field(default_factory=dict)  # the file or page behind results in `aggregated`
    author: Author = "person"
    query: str = ""  # the user's own words
    brief: str = ""
    preferences: list[str] = Field(default_factory=list)
    attachments: list[dict[str, Any]] = Field(default_factory=list)  # of the request, by reference
    result_schema: Schema | None = None  # the result must be a JSON value that fits this
    model: str = ""  # for this step, in place of the agent's
    resumes: int = 0  # the first of the lost attempts that this one takes over from
    on_copy: int = 0  # the number of the copy on which it must work; a lost attempt's successor gets the same
    approved: str | None = None  # the `state` of the preview that a person agreed to


running_step: ContextVar[StepContext | None] = ContextVar("running_step", default=None)


class OutdatedError(Exception):
    """What a step would change is not what was approved. It has changed nothing, and waits again."""


class Preview(Row):
    """What a step would change, in its agent's words."""

    diff: str | None = None
    state: str = ""  # differs whenever what the step touches does; by default, a hash of the diff
    earlier: list[str] = Field(default_factory=list)  # states whose approval still holds

    @model_validator(mode="after")
    def _default_state(self) -> "Preview":
        self.state = self.state or hashlib.sha256((self.diff or "").encode(errors="replace")).hexdigest()
        return self

    @staticmethod
    def approved() -> str | None:
        """In an action: the state that a person agreed to, if the step waited for one."""
        step = running_step.get()
        return step.approved if step else None

    def is_covered_by(self, approved: str) -> bool:
        return approved == self.state or approved in self.earlier

    def require_approved(self) -> None:
        """In an action that has changed nothing yet: has the step wait again, unless this was approved."""
        approved = self.approved()
        if approved is not None and not self.is_covered_by(approved):
            raise OutdatedError


# To an agent: step, ack, cancel, reply. From it: step (the result), progress, stream, and the four
# that are answered by a reply with the same `ref`: ask, call, unseen, agents.
# A `model_call` has a PackedCall as its input, and is answered by one with the same `ref` once it is kept.
# A `preview` has a step's input and context, and is answered by one with the same `ref` and a Preview.
# One without a `ref` stands in place of a step's result: the step is no longer the change that was approved.
# A `check` has rows of Tracked as its input, and is answered by one with the same `ref` and their Findings.
Kind = Literal[
    "step",
    "result",
    "ack",
    "cancel",
    "reply",
    "progress",
    "stream",
    "ask",
    "call",
    "unseen",
    "agents",
    "preview",
    "model_call",
    "check",
]


class FlowMessage(Row):
    workflow_id: str
    node_id: str = ""
    input: Any = None
    prev_result: Any = None
    result: Any = None
    aggregated: Any = None
    step_id: str | None = None
    attempt: int | None = None
    error: str | None = None
    kind: Kind = "step"
    ref: str = ""
    context: StepContext | None = None
    report: Report | None = None
    secrets: dict[str, str] | None = None  # those in this row, by label, for the receiver to hide
    incarnation: str = ""  # of the process that a step is meant for; no other may run it
    tracked: Tracked | None = None
    stamp: Stamp | None = None  # with the result of a tracked step, if that may stand in for a later one


_RARE = ("incarnation", "tracked", "stamp")
_BLANK = {name: field.default for name, field in FlowMessage.model_fields.items() if name not in _RARE}


def flow_row(**fields: Any) -> str:
    """A FlowMessage's row, without the cost of building one. Every step takes two."""
    return to_json(_BLANK | fields, inf_nan_mode="null").decode()


def control_row(**fields: Any) -> str:
    """The same between the router and an agent with `control`, which tell each other what to hide."""
    row = flow_row(**fields)
    secrets = secrets_in(row)
    return flow_row(**fields, secrets=secrets) if secrets else row


def addressed(row: str, incarnation: str) -> str:
    """A step's row for one process alone. The row may be large, so it is not parsed again."""
    return f'{row.removesuffix("}")},"incarnation":{to_json(incarnation).decode()}}}'


class WorkflowLog(Row):
    """One event of a run. `seq` counts within the run, and `offset` within the whole journal."""

    workflow_id: str = ""
    node_id: str = "router"
    step_index: int | None = 0
    total_steps: int | None = 0
    status: str = "log"
    input: Any = None
    output: Any = None
    message: str | None = ""
    seq: int = 0
    time: float = 0
    step_id: str | None = None
    data: dict[str, Any] = Field(default_factory=dict)
    offset: int = 0


LogFields = dict[str, Any]  # a WorkflowLog's, by name
_LOG_FIELDS = SchemaSerializer(core_schema.dict_schema(), {"ser_json_inf_nan": "null"})


def log_row(fields: LogFields) -> str:
    """A WorkflowLog's brief row, without the cost of building one. Every event takes one."""
    return _LOG_FIELDS.to_json(fields, exclude_unset=True, by_alias=True).decode()
