"""A plan's parts, as the scheduler runs them and the journal stores them."""

from typing import Any

from pydantic import Field

from switchboard.common.protocol.commands import Mode
from switchboard.common.protocol.messages import Author, Entry, Risk, Row, Schema
from switchboard.common.text import as_text


class Until(Row):
    condition: str
    repeat: list[str] = Field(default_factory=list)  # the steps that run again with this one
    max: int = 3


class Step(Row):
    id: str
    agent: str  # empty for a step that only joins others or asks a question
    input: Any = Field(default_factory=dict)
    after: list[str] = Field(default_factory=list)
    author: Author = "person"
    prompt: str | None = None
    timeout: float | None = None
    retries: int = 0
    approve: bool = False
    continue_on_failure: bool = False
    always: bool = False  # a clean-up, which no failure or stop holds back
    for_each: Any = None  # a list, a template that gives one, or a glob
    max_parallel: int | None = None
    when: str | None = None
    until: Until | None = None
    sources: list[str] = Field(default_factory=list)  # paths or globs, which may hold references
    outputs: list[str] = Field(default_factory=list)
    stage: str | None = None
    question: str | None = None  # put to a person, whose reply is the result
    request: str | None = None  # for the model to carry out, in steps that are this one's children
    pipeline: str | None = None  # among the run's `pipelines`; its steps are this one's children
    params: dict[str, Any] | None = None  # for that pipeline
    version: str = ""  # of that pipeline, and of all that it runs
    remember: str | None = None  # a preference to store
    result_schema: Schema | None = Field(None, alias="schema")  # for a step that uses a model
    model: str | None = None  # likewise
    compose: str | None = None  # what the model must put in the input, once `after` is known
    replaces: str | None = None  # the failed step that this one stands in for
    repairs: str | None = None  # the failed step that this one prepares for
    risk: Risk = "read"  # set when the step is checked against its agent
    parent: str | None = None  # the step that this is an item or a child of
    literal: bool = False  # the input is data, with no references in it

    @property
    def is_incremental(self) -> bool:
        return bool(self.sources or self.outputs)

    @property
    def works_through_children(self) -> bool:
        return self.for_each is not None or self.request is not None or self.pipeline is not None

    def as_item(self, id: str) -> "Step":
        """One item of this `for_each` step. What decides whether and when it runs stays with the step."""
        own: dict[str, Any] = {"for_each": None, "when": None, "until": None, "after": []}
        return self.model_copy(update=own | {"id": id, "parent": self.id})

    def within(self, caller: str) -> "Step":
        """A sub-pipeline's step as a child of the step that runs it. References keep the file's ids."""
        own = {
            "id": f"{caller}.{self.id}",
            "parent": caller,
            "after": [f"{caller}.{id}" for id in self.after],
        }
        loop = self.until and self.until.model_copy(
            update={"repeat": [f"{caller}.{id}" for id in self.until.repeat]}
        )
        return self.model_copy(update=own | {"until": loop} if loop else own)


class SubPipeline(Row):
    """A file that a step runs, as it was when the run began."""

    steps: list[Step]
    params: dict[str, Any]  # the defaults; null for one that is required
    answer: str
    request: str = ""


class Turn(Row):
    """One reply of the model to a request: steps, or its last word."""

    goes_on: bool = False  # it wrote steps, or wants to read on
    text: str = ""  # the plan as the model wrote it
    more: bool = False  # it wants to see the results, whatever the last step is
    reads: list[tuple[int, int]] = Field(default_factory=list)  # the step's number, and where in its result
    finish: str = ""  # the answer, should every step succeed
    answer: str | None = None
    met: bool | None = None  # whether it says that the user has what they asked for
    problem: str = ""  # why the request fails


class Declared(Row):
    """What a pipeline file itself says, where a run's caller may set or add to it."""

    params: dict[str, Any] = Field(default_factory=dict)  # the defaults that the caller's values replaced
    allow: list[str] = Field(default_factory=list)


class Held(Row):
    """What the earlier runs of a conversation have read and fetched."""

    private: bool = False
    outside: bool = False
    links: int = 0  # that went unasked while there was private text
    addresses: list[str] = Field(default_factory=list)  # that no model made up


class RunSpec(Row):
    query: str = ""
    request: str = ""  # the words that a saved plan was made for
    name: str = ""
    description: str = ""
    file: str = ""
    project_file: str = ""  # `file`, unless the caller named it from another folder than the project's
    declared: Declared | None = None  # none for a request in words, and in runs stored by version 0.1
    mode: Mode = "pipeline"
    author: Author = "person"
    allow: list[str] = Field(default_factory=list)
    workspace: str = ""
    umask: int | None = None  # the caller's
    has_environment: bool = False  # the caller's variables are in the vault
    path: str = ""
    params: dict[str, Any] = Field(default_factory=dict)
    pipelines: dict[str, SubPipeline] = Field(default_factory=dict)  # by file
    date: str = ""  # the local day on which it began; empty in runs stored by version 0.1
    goal: str = ""
    answer: str | None = None  # a template; by default the last step's result
    result_schema: Schema | None = None  # of a request's answer
    max_rounds: int = 4
    max_turns: int = 30  # of a request in words
    max_tokens: int | None = None
    max_cost: float | None = None
    max_seconds: float | None = None
    plan_only: bool = False
    force: bool = False  # no step counts as up to date
    follows: str | None = None
    forked_from: str | None = None
    history: list[tuple[str, str]] = Field(default_factory=list)  # earlier requests, with their answers
    earlier_results: str = ""  # of the runs that this follows, in words
    instructions: str = ""  # the workspace's AGENTS.md, and the caller's
    inherited: list[Entry] = Field(default_factory=list)  # the shared state of the run that this follows
    held: Held | None = None  # by the runs that this follows
    attachments: list[dict[str, Any]] = Field(default_factory=list)  # the references of the caller's files
    earlier_attachments: list[dict[str, Any]] = Field(default_factory=list)  # of the runs that this follows

    @property
    def all_attachments(self) -> list[dict[str, Any]]:
        return self.earlier_attachments + self.attachments

    @property
    def attachment_params(self) -> dict[str, Any]:
        """The parameters by which the steps of a request name its files."""
        return {f"attachment_{number}": each for number, each in enumerate(self.all_attachments, 1)}

    @property
    def has_turns(self) -> bool:
        """Whether the model works in turns, as it does for a request that no file has replaced."""
        return bool(self.query) and self.answer is None and not self.plan_only

    def background(self) -> dict[str, str]:
        """What any model should know beside the request, by title."""
        said = (f"User: {request}\nAnswer: {answer}" for request, answer in self.history)
        files = (
            f"{as_text(file)} (as a step's input: {{{{param:{name}}}}})" if self.query else as_text(file)
            for name, file in self.attachment_params.items()
        )
        return {
            "Attached files": "\n".join(files),
            "Instructions for this workspace": self.instructions,
            "Results from earlier in this conversation": self.earlier_results,
            "Earlier in this conversation": "\n".join(said),
            "The final answer is put into this form, so it must give these facts": as_text(
                self.result_schema
            ),
        }

    def has_own_default(self, param: str) -> bool:
        """Whether a parameter is as its file wrote it."""
        return self.declared is None or param not in self.declared.params
