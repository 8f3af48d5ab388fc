"""A run as a Python program gets it. Only one that has succeeded gives an answer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Self, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from typing_extensions import TypeVar

from switchboard.common.errors import InputError, SwitchboardError, did_you_mean, invalid
from switchboard.common.protocol.views import RunStatus, RunView, StepStatus, StepView, UsageView, WaitKind
from switchboard.common.values.answers import answer_text, is_printed
from switchboard.common.values.binary import validated
from switchboard.common.values.files import File, holding
from switchboard.common.values.references import is_reference, replace_references
from switchboard.common.values.validation import unfenced
from switchboard.nodes.caller import runs
from switchboard.nodes.caller.files import Incoming, Source
from switchboard.nodes.dataflow.api import Api, route

T = TypeVar("T", default=Any)


class RunError(SwitchboardError):
    """A run cannot give the answer or the result that was asked of it."""

    def __init__(self, message: str, run: "Run[Any]") -> None:
        super().__init__(message)
        self.run = run

    def __reduce__(self) -> tuple[type[Self], tuple[str, "Run[Any]"]]:
        return type(self), (str(self), self.run)


class RunFailed(RunError):
    """It failed, or was cancelled."""


class RunWaiting(RunError):
    """It waits for a person."""


@dataclass(frozen=True)
class Withheld:
    """Stands in for a value that cannot be had exactly."""

    why: str


@dataclass(frozen=True)
class Step:
    id: str
    agent: str
    status: StepStatus
    error: str | None
    waits_for: WaitKind | None
    message: str | None  # the question, or why an approval is needed
    input: Any = field(repr=False)  # as it is shown
    traceback: str | None = field(repr=False)
    _result: Any = field(repr=False)
    _run: "Run[Any]" = field(repr=False, compare=False)

    @property
    def result(self) -> Any:
        """None until the step has ended. That of a failed step may be partial."""
        if isinstance(self._result, Withheld):
            raise RunError(f"The result of step {self.id} is not whole: {self._result.why}", self._run)
        return self._run._with_files(self._result)


class Run(Generic[T]):
    """A run at one moment. `view` has every field of the HTTP API's, with secrets hidden."""

    def __init__(
        self, view: RunView, answer: Any, results: dict[str, Any], returns: type[T] | None, files: Source
    ) -> None:
        self.view = view
        self.id: str = view["id"]
        self.status: RunStatus = view["status"]
        self.error: str | None = view["error"]
        self.usage: UsageView = view["usage"]
        self.cost: float | None = view["cost"]
        self.returns = returns
        self.steps = [self._step(step, results[step["id"]]) for step in view["steps"]]
        self._answer = answer
        self._files = files

    def __repr__(self) -> str:
        """Without the answer, since a notebook keeps what it shows."""
        return f"<Run {self.id} {self.status}{f': {self.error}' if self.error else ''}>"

    def __bool__(self) -> bool:
        return self.status == "succeeded"

    @property
    def waiting(self) -> list[Step]:
        return [step for step in self.steps if step.waits_for]

    def step(self, id: str) -> Step:
        if id not in self._steps_by_id:
            raise InputError(f"Run {self.id} has no step '{id}'. {did_you_mean(id, self._steps_by_id)}")
        return self._steps_by_id[id]

    def check(self) -> Self:
        """Raises unless the run has succeeded."""
        if self.status == "waiting":
            waits = " ".join(f"{step.id}: {step.message}" for step in self.waiting)
            raise RunWaiting(f"Run {self.id} waits for `approve`, `reject` or `reply`. {waits}", self)
        if self.status == "running":
            raise RunError(f"Run {self.id} was still running. `client.wait(run)` gives its outcome.", self)
        if self.status != "succeeded":
            failure = RunFailed(f"Run {self.id} {self.status}: {self.error}", self)
            if step := next((step for step in reversed(self.steps) if step.traceback), None):
                failure.add_note(f"In step {step.id}:\n{step.traceback}")
            raise failure
        return self

    @cached_property
    def answer(self) -> T:
        """An instance of `returns`, if that was given. Raises unless the run has succeeded."""
        answer = self._whole_answer()
        if self.returns is None:
            return cast(T, self._with_files(answer))
        try:
            with holding(Incoming(self._files)):
                return _instance(TypeAdapter(self.returns), answer)
        except ValidationError as error:
            raise RunError(f"The answer of run {self.id} does not fit: {invalid(error)}", self) from error

    @property
    def text(self) -> str:
        """The answer as text: what a command printed, or JSON for other data."""
        answer = self._whole_answer()
        if isinstance(_payload(answer), bytes):
            raise RunError(f"The answer of run {self.id} is not text. `answer` has its bytes.", self)
        return answer_text(answer)

    def _with_files(self, value: Any) -> Any:
        with holding(Incoming(self._files)):
            return replace_references(value, File.of)

    def _whole_answer(self) -> Any:
        self.check()
        if isinstance(self._answer, Withheld):
            raise RunError(self._answer.why, self)
        return self._answer

    @cached_property
    def _steps_by_id(self) -> dict[str, Step]:
        return {step.id: step for step in self.steps}

    def _step(self, view: StepView, result: Any) -> Step:
        kind, message = (wait["kind"], wait["message"]) if (wait := view["wait"]) else (None, None)
        known = view["id"], view["agent"], view["status"], view["error"]
        return Step(*known, kind, message, view["input"], view["traceback"], result, self)


def complete(api: Api, view: RunView, returns: type[T] | None, files: Source) -> Run[T]:
    """Fetches now what the view hides or cuts, since a temporary dataflow may be gone when it is read."""
    answer = _or_withheld(_answer, api, view) if view["status"] == "succeeded" else None
    return Run(view, answer, _results(api, view), returns, files)


def _answer(api: Api, view: RunView) -> Any:
    if not view["inexact"]:
        return runs.whole_answer(api, view)
    printed = _text_or_bytes(api.fetch("GET", route("runs", view["id"], "answer")))
    return view["answer"] | {"stdout": printed} if is_printed(view["answer"]) else printed


def _text_or_bytes(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _results(api: Api, view: RunView) -> dict[str, Any]:
    results = {step["id"]: step["result"] for step in view["steps"]}
    if runs.hides_secrets(results):
        exact = _or_withheld(Api.get, api, route("runs", view["id"], "results"))
        for id in [id for id, result in results.items() if runs.hides_secrets(result)]:
            results[id] = exact if isinstance(exact, Withheld) else exact.get(id)
    flawed = (step for step in view["steps"] if step["inexact"])
    return results | {step["id"]: Withheld(f"{'; '.join(step['inexact'].values())}.") for step in flawed}


def _or_withheld(fetch: Callable[..., Any], *args: Any) -> Any:
    try:
        return fetch(*args)
    except InputError as refusal:
        return Withheld(str(refusal))


def _payload(answer: Any) -> Any:
    return answer["stdout"] if is_printed(answer) else answer


def _instance(adapter: TypeAdapter[T], answer: Any) -> T:
    """Read as JSON, which a strict model needs for its dates and tuples. Text may spell the JSON."""
    payload = _payload(answer)
    if isinstance(payload, bytes):
        return adapter.validate_python(payload)
    if is_reference(payload):
        return validated(adapter.validate_python, payload)
    try:
        return adapter.validate_json(to_json(payload))
    except ValidationError:
        if not isinstance(payload, str):
            raise
        return adapter.validate_json(unfenced(payload))
