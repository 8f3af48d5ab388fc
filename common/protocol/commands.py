"""What a client asks of the router, on `query`, and what it hears back, on `reply`."""

import hashlib
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from switchboard.common import limits
from switchboard.common.files.kinds import SHA256
from switchboard.common.protocol.messages import Author, Row

Mode = Literal["pipeline", "agent"]
Rating = Literal["good", "bad"]


class Body(Row):
    """The part of a command that an HTTP caller writes."""

    model_config = ConfigDict(extra="forbid")


class Attachment(Body):
    """The reference of a file that was uploaded."""

    sha256: str = Field(alias="$file", pattern=f"^{SHA256}$")
    name: str = Field(max_length=255)
    type: str = Field(max_length=255)
    size: int = Field(ge=0, lt=1 << 60)


class PipelineBody(Body):
    pipeline: dict[str, Any] | None = Field(None, description="A pipeline, as JSON.")
    source: str | None = Field(None, description="A pipeline, as the text of a YAML file.")
    file: str = Field("", description="The name of that file, for messages.")
    folder: str = Field(
        "", description="Where the files of its `pipeline` steps are. By default, beside `file`."
    )
    versions: dict[str, str] | None = Field(
        None, description="If given, the `version` that each of those files must have, by its path."
    )
    params: dict[str, Any] = Field(default_factory=dict, description="Values for the pipeline's parameters.")


class StartBody(PipelineBody):
    query: str | None = Field(None, description="A request in words, for the model to plan.")
    mode: Mode | None = None
    allow: list[str] = Field(default_factory=list, description="`write`, `execute`, or an agent's id.")
    author: Author = Field("person", description="`model` if one wrote this: its steps then need approval.")
    workspace: str = ""
    path: str = Field("", description="The PATH that commands get.")
    environment: dict[str, str] | None = Field(
        None, description="The variables that commands get, in place of the dataflow's."
    )
    umask: int | None = Field(
        None, ge=0, le=0o777, strict=True, description="For new files, as a number: 63 is octal 077."
    )
    follows: str | None = Field(
        None,
        alias="continue",
        description="The run that this one follows up, or `last` for the workspace's latest request.",
    )
    history: list[tuple[str, str]] = Field(
        default_factory=list, description="In place of `continue`: earlier requests, each with its answer."
    )
    attachments: list[Attachment] = Field(
        default_factory=list, max_length=limits.ATTACHMENTS, description="From `POST /api/files`."
    )
    instructions: str = Field("", description="For each model of the run, after the workspace's AGENTS.md.")
    result_schema: dict[str, Any] | None = Field(
        None, alias="schema", description="With `query`: a JSON Schema, which the answer then fits."
    )
    plan: str | None = Field(None, description="A `plan_only` run, whose steps this one runs as they are.")
    force: bool = Field(False, description="Run even the steps that are up to date.")
    step: str | None = Field(None, description="Run only this step of the pipeline, and what it needs.")
    plan_only: bool = Field(False, description="Answer with the plan as a pipeline file, and run nothing.")
    max_rounds: int | None = Field(None, ge=1, le=100)
    max_tokens: int | None = Field(None, gt=0)
    max_cost: float | None = Field(None, gt=0, description="US dollars.")
    max_seconds: float | None = Field(None, gt=0)


class VerdictBody(Body):
    seq: int | None = Field(None, description="What the person saw: the `seq` of the step's `wait`.")


class EditBody(Body):
    input: dict[str, Any] | None = Field(None, description="Replaces the step's input, as literal text.")


class ChangeBody(EditBody):
    attachments: list[Attachment] = Field(
        default_factory=list, max_length=limits.ATTACHMENTS, description="The uploads that the change names."
    )


class ApproveBody(ChangeBody, VerdictBody):
    version: str | None = Field(None, description="What the person saw: the `version` of the step's diff.")
    allow_agent: bool = Field(False, description="Also allow this agent for the rest of the run.")


class RejectBody(VerdictBody):
    reason: str = ""


class ReplyBody(VerdictBody):
    text: str


class RetryBody(ChangeBody, PipelineBody):
    seq: int | None = Field(None, description="What the person saw: the `seq` of the run.")
    step: str | None = None
    stage: str | None = None
    fork: bool = Field(
        False, description="Go on in a new run, which is returned, and leave this one as it is."
    )
    mode: Mode | None = None


class UndoBody(Body):
    version: str | None = Field(None, description="What the person saw: the `version` of the run's changes.")


class FeedbackBody(Body):
    text: str = Field("", max_length=500)
    agent: str | None = Field(None, description="By default, each agent of the run that uses a model.")
    rating: Rating | None = None


class PreferenceBody(Body):
    agent: str = Field(description="An agent's id, or `router` for the planner.")
    text: str = Field(min_length=1, max_length=500)


class Envelope(Row):
    model_config = ConfigDict(extra="ignore")

    id: str = Field(min_length=1, max_length=200)
    reply: bool = False  # answer on `reply`; otherwise a refusal shows as a failed run
    wait: bool = False  # hold that answer until the run ends or waits


class ForRun(Envelope):
    run: str


class ForStep(ForRun):
    step: str | None = None  # every step that waits for this kind of answer, if none


class Start(StartBody, Envelope):
    command: Literal["start"] = "start"


class DryRun(StartBody, Envelope):
    command: Literal["dry_run"] = "dry_run"
    author: Author = "person"


class Check(PipelineBody, Envelope):
    command: Literal["check"] = "check"


class Approve(ApproveBody, ForStep):
    command: Literal["approve"] = "approve"


class Reject(RejectBody, ForStep):
    command: Literal["reject"] = "reject"


class Answer(ReplyBody, ForStep):
    command: Literal["reply"] = "reply"


class Retry(RetryBody, ForRun):
    command: Literal["retry"] = "retry"
    author: Author = "person"


class Cancel(ForRun):
    command: Literal["cancel"] = "cancel"


class Undo(UndoBody, ForRun):
    command: Literal["undo"] = "undo"


class Watch(ForRun):
    command: Literal["watch"] = "watch"


class ShowChange(EditBody, ForRun):
    """What a waiting step would change."""

    command: Literal["preview"] = "preview"
    step: str


class Feedback(FeedbackBody, ForRun):
    command: Literal["feedback"] = "feedback"


class Prefer(PreferenceBody, Envelope):
    command: Literal["prefer"] = "prefer"


class Forget(Envelope):
    command: Literal["forget"] = "forget"
    preference: int


class Prune(Envelope):
    command: Literal["prune"] = "prune"
    days: float = Field(ge=0)


class Pause(Envelope):
    command: Literal["pause", "resume"]


class Inspect(Envelope):
    command: Literal["agents", "status", "preferences"]


RunCommand = Approve | Reject | Answer | Retry | Cancel | Undo | Watch | ShowChange | Feedback
Command = Annotated[
    Start | DryRun | RunCommand | Check | Prefer | Forget | Prune | Pause | Inspect,
    Field(discriminator="command"),
]


class Reply(Row):
    id: str
    status: int = 200
    error: str | None = None
    line: int | None = None
    param: str | None = None
    run: str | None = None
    result: Any = None


def digest(key: str) -> str:
    """The id of the run that a caller's own key starts."""
    return hashlib.sha256(key.encode()).hexdigest()[:16]
