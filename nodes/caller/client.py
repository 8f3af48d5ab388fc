"""Switchboard for a Python program."""

import math
import os
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from pydantic import PydanticUserError, TypeAdapter

from switchboard.common.errors import InputError, SwitchboardError, did_you_mean
from switchboard.common.protocol.commands import Mode, digest
from switchboard.common.protocol.messages import WorkflowLog
from switchboard.common.protocol.views import Diff, DryRunView, RunStatus, RunSummary, RunView
from switchboard.nodes.caller import bodies, runs
from switchboard.nodes.caller.connection import Folder, connection_to
from switchboard.nodes.caller.files import Attachable, Outgoing
from switchboard.nodes.caller.outcomes import Run, Step, T, complete
from switchboard.nodes.dataflow.api import Api, new_key, route
from switchboard.nodes.dataflow.interruption import Interrupted
from switchboard.nodes.dataflow.waits import PATIENCE_SECONDS

if TYPE_CHECKING:
    from switchboard.common.undo import RunChanges, Undone

Pipeline = str | os.PathLike[str] | Mapping[str, Any]
_POLL_SECONDS = 30
_LAST_SECONDS = 3  # that an interrupted caller waits for a dataflow that is away
_BRIEF_SECONDS = 0.2  # a run that ends by then takes one call. Another thread cannot interrupt that call.


class Options(TypedDict, total=False):
    """Of a new run, as on the command line."""

    allow: str | Sequence[str]
    workspace: Folder
    mode: Mode
    max_rounds: int
    max_tokens: int
    max_cost: float
    max_seconds: float


_OPTIONS = list(Options.__annotations__)


class Client:
    """Uses the project's dataflow, or starts a temporary one. Threads can share a client.

    A call that sets a run going returns once the run has ended or waits for a person, or at once with
    `wait=False`. Interrupting such a call cancels the run.
    """

    def __init__(
        self,
        project: Folder | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        patience: float = PATIENCE_SECONDS,
    ) -> None:
        """`patience` is how many seconds a call waits for a dataflow to come back."""
        self._connection = connection_to(project, url, token, patience)

    def __enter__(self) -> Self:
        self._connection.open()
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops a temporary dataflow, unless another caller still uses it."""
        self._connection.close()

    def ask(
        self,
        request: str,
        *,
        returns: type[T] | None = None,
        follows: Run[Any] | str | None = None,
        attach: Attachable | Sequence[Attachable] = (),
        wait: bool = True,
        **options: Unpack[Options],
    ) -> Run[T]:
        """Has a model carry out a request. `follows` is the run that this one follows up, or "last"."""
        work = {
            "query": bodies.checked_request(request),
            "continue": None if follows is None else _id(follows),
            "schema": None if returns is None else _schema(returns),
        }
        return self._start(work, Outgoing(attach), options, returns, wait)

    def run(
        self,
        pipeline: Pipeline,
        params: Mapping[str, Any] | None = None,
        *,
        returns: type[T] | None = None,
        step: str | None = None,
        force: bool = False,
        wait: bool = True,
        **options: Unpack[Options],
    ) -> Run[T]:
        """Runs a pipeline: a file, or a mapping with the same keys.

        With `step`, only that one runs, and what it needs. With `force`, no step counts as up to date.
        """
        if returns is not None:
            _schema(returns)  # a type that cannot work is refused before the work is done
        files = Outgoing()
        work = _pipeline(pipeline, params, files) | {"step": step, "force": force}
        return self._start(work, files, options, returns, wait)

    def dry_run(
        self,
        pipeline: Pipeline,
        params: Mapping[str, Any] | None = None,
        *,
        step: str | None = None,
        force: bool = False,
        **options: Unpack[Options],
    ) -> DryRunView:
        """Checks a pipeline, and says in `forecast` what `run` would do with each step, and why."""
        files = Outgoing()
        work = _pipeline(pipeline, params, files) | {"step": step, "force": force}
        body = self._body(work, files, options)
        view: DryRunView = self._connection.open().post(route("pipelines", "dry-run"), **body)
        return view

    def get(self, run: Run[T] | str) -> Run[T]:
        """The run as it is now. A unique start of its id will do."""
        return self.wait(run, timeout=0)

    def wait(self, run: Run[T] | str, timeout: float | None = None) -> Run[T]:
        """The run once it has ended or waits, or as it is after `timeout` seconds. It is never cancelled."""
        api = self._connection.open()
        return self._complete(api, _settled(api, _id(run), timeout), _returns(run))

    def events(self, run: Run[Any] | str, after: int = 0) -> Generator[WorkflowLog, None, None]:
        """Each event once, from the one after the `seq` given, until the run has ended or waits."""
        api = self._connection.open()
        # Only a wait has a temporary dataflow take up a run that an earlier one left open.
        follower = runs.Follower(api, _settled(api, _id(run), timeout=0.01), after)
        while not follower.is_settled:
            yield from map(WorkflowLog.model_validate, follower.events())

    def runs(
        self, search: str = "", *, status: RunStatus | None = None, limit: int = 100
    ) -> list[RunSummary]:
        """Summaries, newest first. `search` is looked for in titles and ids."""
        return list(self._connection.open().get(route("runs", q=search, status=status or "", limit=limit)))

    def diff(self, run: Run[Any] | str, step: str) -> Diff:
        """The change that a waiting step would make, with the `version` for its approval."""
        diff: Diff = self._connection.open().get(route("runs", _id(run), "steps", step, "diff"))
        return diff

    def approve(
        self,
        run: Run[T] | str,
        step: str | None = None,
        *,
        input: Mapping[str, Any] | None = None,
        version: str | None = None,
        allow_agent: bool = False,
        wait: bool = True,
    ) -> Run[T]:
        """Lets a waiting step run, or all that wait."""
        files = Outgoing()
        body = {"input": _data(input, files), "version": version, "allow_agent": allow_agent}
        body["attachments"] = files.upload(self._connection.open())
        return self._command(run, step, "approve", body | self._seen(run, step, is_question=False), wait)

    def reject(
        self, run: Run[T] | str, step: str | None = None, *, reason: str = "", wait: bool = True
    ) -> Run[T]:
        """Refuses a waiting step, or all that wait. With a reason, the model reads it and goes on."""
        return self._command(run, step, "reject", {"reason": reason}, wait)

    def reply(self, run: Run[T] | str, text: str, *, step: str | None = None, wait: bool = True) -> Run[T]:
        """Answers a run's question."""
        return self._command(
            run, step, "reply", {"text": text} | self._seen(run, step, is_question=True), wait
        )

    def cancel(self, run: Run[T] | str, *, wait: bool = True) -> Run[T]:
        return self._command(run, None, "cancel", {}, wait)

    def retry(
        self,
        run: Run[T] | str,
        *,
        step: str | None = None,
        stage: str | None = None,
        pipeline: Pipeline | None = None,
        params: Mapping[str, Any] | None = None,
        input: Mapping[str, Any] | None = None,
        mode: Mode | None = None,
        fork: bool = False,
        wait: bool = True,
    ) -> Run[T]:
        """Runs again what did not succeed, or a step or stage and what depends on it.

        `input` replaces that of `step`. A `fork` is a new run, which leaves this one as it is.
        """
        files = Outgoing()
        body = _pipeline(pipeline, params, files) | {"input": _data(input, files)}
        body |= {"step": step, "stage": stage, "mode": mode, "fork": fork}
        body["attachments"] = files.upload(self._connection.open())
        return self._command(run, None, "retry", body, wait)

    def changes(self, run: Run[Any] | str) -> "RunChanges":
        """What the run did to each file, with the `version` for its undo. "last" is the newest run."""
        changes: RunChanges = self._connection.open().get(route("runs", _id(run), "changes"))
        return changes

    def undo(self, run: Run[Any] | str, *, version: str | None = None) -> "Undone":
        """Puts back the files that the run changed. Those that have changed since are in `refused`."""
        undone: Undone = self._connection.open().post(route("runs", _id(run), "undo"), version=version)
        return undone

    def _start(
        self, work: dict[str, Any], files: Outgoing, options: Options, returns: type[T] | None, wait: bool
    ) -> Run[T]:
        body = self._body(work, files, options)
        api = self._connection.open()
        key = new_key()
        with _cancelled_if_interrupted(api, digest(key)):
            view = api.post(route("runs", wait=_BRIEF_SECONDS if wait else 0), key, **body)
        return self._outcome(api, view, returns, wait)

    def _body(self, work: dict[str, Any], files: Outgoing, options: Options) -> dict[str, Any]:
        if unknown := next((name for name in options if name not in _OPTIONS), None):
            raise TypeError(f"There is no option '{unknown}'. {did_you_mean(unknown, _OPTIONS)}")
        allow, workspace = options.get("allow") or [], options.get("workspace")
        body = work | dict(options) | {"allow": bodies.allowed([allow] if isinstance(allow, str) else allow)}
        body |= self._connection.surroundings(None if workspace is None else os.fspath(workspace))
        return body | {"attachments": files.upload(self._connection.open())}

    def _seen(self, run: Run[Any] | str, step: str | None, is_question: bool) -> dict[str, Any]:
        """Binds an answer to the waits that the caller's `Run` shows, and not to any that came since."""
        if not isinstance(run, Run) or not (seen := _waits(run.view, step, is_question)):
            return {}
        if len(seen) == 1:
            return {"seq": seen.pop()}
        if not _waits(self._connection.open().get(route("runs", run.id)), step, is_question) <= seen:
            raise InputError(f"Other steps of run {run.id} wait by now. Look at it again.", status=409)
        return {}

    def _command(
        self, run: Run[T] | str, step: str | None, verb: str, body: dict[str, Any], wait: bool
    ) -> Run[T]:
        if isinstance(step, Step):
            raise TypeError("`step` takes an id, such as `step.id`.")
        if step == "":
            raise InputError("The step's id is empty. Leave it out to mean every step that waits.")
        api = self._connection.open()
        return self._outcome(api, runs.command(api, _id(run), step, verb, body), _returns(run), wait)

    def _outcome(self, api: Api, view: RunView, returns: type[T] | None, wait: bool) -> Run[T]:
        if wait and view["status"] == "running":
            with _cancelled_if_interrupted(api, view["id"]):
                view = _settled(api, view["id"], timeout=None)
        return self._complete(api, view, returns)

    def _complete(self, api: Api, view: RunView, returns: type[T] | None) -> Run[T]:
        return complete(api, view, returns, self._connection.files_of(view["id"]))


@contextmanager
def _cancelled_if_interrupted(api: Api, id: str) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, Interrupted):
        with suppress(SwitchboardError):  # it has not begun, or has just ended
            runs.give_up(api.with_patience(_LAST_SECONDS), id)
        raise


def _settled(api: Api, id: str, timeout: float | None) -> RunView:
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while True:
        seconds = max(0, min(_POLL_SECONDS, deadline - time.monotonic()))
        view: RunView = api.get(route("runs", id, wait=seconds))
        if view["status"] != "running" or time.monotonic() >= deadline:
            return view


def _waits(view: RunView, step: str | None, is_question: bool) -> set[int]:
    waits = (each["wait"] for each in view["steps"] if step in (None, each["id"]))
    return {wait["seq"] for wait in waits if wait and (wait["kind"] == "question") == is_question}


def _id(run: Run[Any] | str) -> str:
    if not isinstance(run, Run | str):
        raise TypeError(f"A run is given as a `Run` or as its id, not as a {type(run).__name__}.")
    if run == "":
        raise InputError("The run's id is empty.")
    return run.id if isinstance(run, Run) else run


def _returns(run: Run[T] | str) -> type[T] | None:
    return run.returns if isinstance(run, Run) else None


def _pipeline(pipeline: Pipeline | None, params: Mapping[str, Any] | None, files: Outgoing) -> dict[str, Any]:
    given = {"params": _data(params, files)}
    if isinstance(pipeline, str | os.PathLike):
        return bodies.pipeline_file(os.fspath(pipeline)) | given
    if not isinstance(pipeline, Mapping | None):
        raise InputError('A pipeline is a file\'s path, or a mapping such as {"steps": [...]}.')
    return {"pipeline": _data(pipeline, files)} | given


def _data(given: Mapping[str, Any] | None, files: Outgoing) -> Any:
    return None if given is None else files.as_json(dict(given))


def _schema(returns: type[T]) -> dict[str, Any]:
    try:
        return TypeAdapter(returns).json_schema()
    except PydanticUserError:
        raise InputError(
            f"`returns` must be a type that pydantic can read from JSON, not {returns!r}."
        ) from None
