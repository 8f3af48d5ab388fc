"""The fields of a pipeline file. Its JSON Schema comes from these models."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from switchboard.common.config.cron import Schedule
from switchboard.common.config.triggers import On
from switchboard.common.protocol.commands import Mode
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.common.text import as_text
from switchboard.common.values import scalars


def _text(value: Any) -> Any:
    """`run: false` and `id: 1` are meant as text."""
    return as_text(value) if isinstance(value, bool | int | float) else value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [] if scalars.is_null(value) else [value]


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_text, json_schema_input_type=str | bool | float)]
Names = Annotated[list[Text], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _settle_nulls(cls, data: Any) -> Any:
        """`~` and `NULL` leave an optional field out. Other Words are read by their field's type."""
        if not isinstance(data, dict):
            return data
        if scalars.Word not in map(type, data.values()):
            return data
        words = [name for name, value in data.items() if isinstance(value, scalars.Word)]
        return data | {name: None for name in words if cls._is_left_out(name, data[name])}

    @classmethod
    def _is_left_out(cls, name: str, word: scalars.Word) -> bool:
        if name in ("cwd", "stdin"):  # text in the `input` that they are short for, and `~` is a folder
            return word == "null"
        return word.meaning is None and name in cls.model_fields and cls.model_fields[name].default is None


class Loop(_Part):
    condition: Text
    repeat: Names | None = Field(
        None, description="The earlier steps that run again; by default those named."
    )
    max: int = Field(3, ge=1, le=1000, description="The most passes, the first included.")


def _loop(value: Any) -> Any:
    return {"condition": value} if isinstance(value, str | bool) else value


class StepFile(_Part):
    id: Text | None = None
    agent: str | None = None
    input: Any = None
    run: Text | None = Field(None, description="Short for `agent: shell` with this command.")
    prompt: Text | None = Field(None, description="The agent's main text input.")
    question: Text | None = Field(None, description="Asks a person; the reply is the result.")
    request: Text | None = Field(None, description="Has the model carry this out, in child steps.")
    pipeline: Text | None = Field(None, description="Runs this file, which is looked for beside this one.")
    params: dict[str, Any] | None = Field(None, description="Values for that pipeline's parameters.")
    result_schema: Annotated[dict[str, Any], BeforeValidator(scalars.meant)] | None = Field(
        None, alias="schema", description="For a step that uses a model: the JSON Schema of its result."
    )
    compose: str | None = Field(
        None, description="What the model must put in the input, from earlier results."
    )
    literal: bool = Field(False, description="The input holds no references.")
    after: Names | None = None
    timeout: float | None = Field(None, gt=0, description="Seconds.")
    retries: int = Field(0, ge=0, le=100)
    approve: bool = False
    continue_on_failure: bool = False
    always: bool = Field(False, description="A clean-up: it runs even after a failure or a cancel.")
    for_each: list[Any] | str | None = Field(None, description="A list, a reference to one, or a glob.")
    max_parallel: int | None = Field(None, ge=1)
    when: Text | None = None
    until: Annotated[Loop, BeforeValidator(_loop, json_schema_input_type=Loop | str)] | None = None
    sources: Names = Field(
        default_factory=list, description="The files that it reads. An unchanged step is not run again."
    )
    outputs: Names = Field(default_factory=list, description="The files that it must make.")
    cwd: Text | None = None
    env: dict[str, Text] | None = None
    stdin: Text | None = None
    login: bool | None = None
    packages: Names | None = None
    access: Annotated[Literal["read", "write"], BeforeValidator(_lower)] | None = None
    model: Text | None = None


SHORTHANDS = frozenset({"cwd", "env", "stdin", "login", "packages", "access"})  # move into `input`


class Stage(_Part):
    name: Text
    mode: Annotated[Literal["sequential", "parallel"], BeforeValidator(_lower)] = "sequential"
    steps: list[StepFile] = Field(min_length=1)


class PipelineFile(_Part):
    name: Text = ""
    description: Text = ""
    request: str = Field("", description="The user's own words, for steps that use a model.")
    params: dict[str, Any] = Field(default_factory=dict, description="Defaults; null makes one required.")
    defaults: dict[str, dict[str, Any]] = Field(default_factory=dict, description="Input fields, by agent.")
    steps: list[StepFile] = Field(default_factory=list)
    stages: list[Stage] = Field(default_factory=list)
    answer: Text | None = Field(None, description="A step's id, or text with references.")
    mode: Annotated[Mode, BeforeValidator(_lower)] | None = None
    goal: str = Field("", description="In agent mode, what the model checks once every step has succeeded.")
    allow: Names = Field(default_factory=list, description="Risks or agents that model-chosen steps may use.")
    max_rounds: int = Field(4, ge=1, le=100)
    max_tokens: int | None = Field(None, gt=0)
    max_cost: float | None = Field(None, gt=0, description="US dollars.")
    max_seconds: float | None = Field(None, gt=0)
    schedule: Schedule | None = None
    on: On | None = Field(None, description="The events that start a run. The payload is `params.event`.")


def _shared(file: type[_Part], plan: type[Step | RunSpec]) -> tuple[str, ...]:
    return tuple(name for name in file.model_fields if name in plan.model_fields)


# A field that has the same name in the file and in the plan is loaded, exported and compared on a retry.
STEP_FIELDS = _shared(StepFile, Step)
RUN_FIELDS = _shared(PipelineFile, RunSpec)
TEXT_FIELDS = frozenset(
    {"input", "prompt", "question", "request", "params"}
)  # the ones that `literal` keeps free of references
