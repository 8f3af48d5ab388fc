"""Calls an agent's actions as steps, in this process."""

import asyncio
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from switchboard.common.errors import InputError, StepError, did_you_mean
from switchboard.common.paths import STATE, project_dir
from switchboard.common.protocol.messages import FlowMessage, Preview, StepContext, running_step
from switchboard.common.sdk.agent import Agent
from switchboard.common.sdk.context import Context
from switchboard.common.sdk.handlers import Handler, Setup, check_options
from switchboard.common.sdk.previews import preview
from switchboard.common.values.binary import has_content, with_references
from switchboard.common.values.files import holding
from switchboard.common.values.validation import fitting_value
from switchboard.nodes.testing.loading import import_agent
from switchboard.nodes.testing.stage import Stage
from switchboard.nodes.testing.values import StepFiles, as_json, with_files
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run.wholeness import check_files

_SCRIPT = ("replies", "real_model", "answers", "agents", "seen", "rejection")
_UPSTREAM = ("prev_result", "aggregated")
_TOLD = ("author", "query", "brief", "preferences", "attachments", "environment", "result_schema", "origins")
_SENT_ONLY_WITH = {  # the option of `Agent` without which the router leaves each out
    "prev_result": "uses_previous",
    "aggregated": "aggregate",
    "origins": "aggregate",
    "brief": "uses_model",
    "environment": "uses_environment",
}


class Harness(Stage):
    """An agent, or the one in a file, with a script in place of the model, people and other agents.

    Inputs and results are checked and converted as a step's are. An action's exception is raised as it is.
    """

    context: Context  # of the latest call

    def __init__(
        self,
        agent: Agent | str | os.PathLike[str],
        workspace: str | os.PathLike[str] | None = None,
        *,
        setup: Setup | None = None,
        **options: Any,
    ) -> None:
        check_options("Harness", options, [*_SCRIPT, *_UPSTREAM, *_TOLD])
        super().__init__(**{name: options.pop(name) for name in _SCRIPT if name in options})
        self.agent = agent if isinstance(agent, Agent) else import_agent(agent)
        for name, needed in _SENT_ONLY_WITH.items():
            if name in options and not getattr(self.agent.descriptor(), needed):
                raise TypeError(f"In a dataflow, only an agent with `{needed}=True` gets `{name}`.")
        self._options = options
        self._setup = setup or self.agent.setup
        self._run = f".alone-{uuid.uuid4().hex}"
        self._steps = 0
        loop = asyncio.new_event_loop()  # one for all calls, as a node has
        self._runner = asyncio.Runner(loop_factory=lambda: loop)
        cleanup = ExitStack()
        weakref.finalize(self, cleanup.close)
        cleanup.callback(loop.close)
        cleanup.callback(shutil.rmtree, project_dir() / STATE / "runs" / self._run, ignore_errors=True)
        self.workspace = Path(workspace or cleanup.enter_context(tempfile.TemporaryDirectory())).absolute()

    @property
    def progress(self) -> str:
        return self.said["progress"]

    @property
    def streamed(self) -> str:
        return self.said["stream"]

    def call(self, action: str = "", /, **input: Any) -> Any:
        """The action's result. A sync action runs in this thread, for a debugger's sake."""
        self._wait(self._prepare())
        with self._step(action, input) as (handler, arguments, _):
            context = self.context
            result = handler.call(arguments, context)
            return self._finish(result if handler.blocking else self._wait(result), context)

    async def acall(self, action: str = "", /, **input: Any) -> Any:
        """The same, inside an event loop."""
        await self._prepare()
        with self._step(action, input) as (handler, arguments, _):
            context = self.context
            if handler.blocking:
                return self._finish(await asyncio.to_thread(handler.call, arguments, context), context)
            return self._finish(await handler.call(arguments, context), context)

    def preview(self, action: str = "", /, **input: Any) -> Preview:
        """What an approver would be shown."""
        self._wait(self._prepare())
        with self._step(action, input) as (handler, arguments, message):
            shown: Preview = self._wait(preview(handler, arguments, message, self))
            return shown

    async def _prepare(self) -> None:
        if self._setup:
            await self._setup()
            self._setup = None

    def _wait(self, work: Coroutine[Any, Any, Any]) -> Any:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            work.close()
            raise RuntimeError("An event loop is running here. Use `await harness.acall(...)`.")
        return self._runner.run(work, context=copy_context())

    @contextmanager
    def _step(self, action: str, input: Any) -> Iterator[tuple[Handler, dict[str, Any], FlowMessage]]:
        with holding(StepFiles()):
            told = _sent(self._options)
            self._steps += 1
            message = FlowMessage(
                workflow_id=self._run,
                node_id=self.agent.info.id,
                step_id=f"step-{self._steps}",
                input=self._checked(action, _sent(input)),
                **{name: told.pop(name, None) for name in _UPSTREAM},
                context=StepContext(workspace=str(self.workspace), **told),
            )
            self.context = self.context_for(message)
            token = running_step.set(message.context)
            try:
                yield *self.agent.select(message.input), message
            finally:
                running_step.reset(token)

    def _checked(self, action: str, input: dict[str, Any]) -> Any:
        id, handlers = self.agent.info.id, self.agent.handlers
        if action and action not in handlers:
            raise InputError(f"{id} has no action '{action}'. {did_you_mean(action, handlers)}")
        if action and "op" not in handlers[action].action.inputs.get("properties", {}):
            input = {"op": action} | input
        catalog = Catalog()
        catalog.add(self.agent.descriptor())
        capability = catalog.select(id, input)
        fitted = capability.coerce(input)
        check_files(input, fitted, capability)
        capability.validate(fitted)
        return fitted

    def _finish(self, result: Any, context: Context) -> Any:
        value = as_json(result)
        if context.result_schema is not None:
            try:
                value = fitting_value(value, context.result_schema)
            except ValueError as problem:
                raise StepError(f"The result does not fit `result_schema`: {problem}") from None
        self.seen.update(context.outcome.marks)
        return with_files(value)


def _sent(values: dict[str, Any]) -> Any:
    try:
        return to_jsonable_python(with_references(values) if has_content(values) else values)
    except ValueError as error:
        raise InputError(f"This cannot be sent as JSON: {error}") from None
