"""What an action can see and do beyond its input. Annotate a parameter as `Context` to get one."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from pydantic_core import to_json

from switchboard.common.errors import StepError
from switchboard.common.paths import current_umask, project_dir
from switchboard.common.protocol.messages import (
    Entry,
    FlowMessage,
    Kind,
    ModelCall,
    NodeDescriptor,
    Report,
    Risk,
    StepContext,
    Usage,
)
from switchboard.common.secrets.known import hide_variables, own_environment
from switchboard.common.text import as_text
from switchboard.common.values.binary import has_content, with_references

if TYPE_CHECKING:
    from switchboard.common.config.settings import ModelSettings
    from switchboard.common.llm import LLM
    from switchboard.common.sdk.changes import StepChanges

_UMASK = current_umask()


class Channel(Protocol):
    """The way back to the router."""

    remote: bool
    variables: dict[str, str]  # those that the dataflow's file gives this node

    def say(self, step: FlowMessage, kind: Kind, text: str) -> None: ...

    async def request(self, step: FlowMessage, kind: Kind, ref: str, payload: Any) -> FlowMessage: ...


class Context:
    def __init__(
        self, message: FlowMessage, channel: Channel, on_call: Callable[[ModelCall], None] | None = None
    ) -> None:
        told = message.context or StepContext()
        self.run_id = message.workflow_id
        self.step_id = message.step_id or ""
        self.attempt = message.attempt or 1
        self.author = told.author
        self.on_copy = told.on_copy
        self.query = told.query
        self.brief = told.brief
        self.origins = told.origins
        self.attachments = told.attachments  # the references of the request's files
        self.preferences = told.preferences
        self.result_schema = told.result_schema  # if the step has one, its result must be JSON that fits
        self.path = "" if channel.remote else told.path
        self.umask = _UMASK if told.umask is None else told.umask
        self.partial: Any = None  # kept as the result if the step times out or is cancelled
        self.outcome = Report()
        self._workspace = os.environ.get("SWITCHBOARD_WORKSPACE") or (
            "" if channel.remote else told.workspace
        )
        self._told = told
        self._message = message
        self._channel = channel
        self._on_call = on_call
        self._requests: Counter[str] = Counter()

    @property
    def prev_result(self) -> Any:
        """The result of the step's last dependency."""
        self._require_whole("prev_result")
        return self._message.prev_result

    @property
    def aggregated(self) -> dict[str, Any]:
        """The results of all the step's ancestors, by step id."""
        self._require_whole("aggregated")
        return self._message.aggregated or {}

    @cached_property
    def environment(self) -> dict[str, str]:
        """The variables of the run's caller or, if it has none, of the dataflow."""
        if self._told.environment is None:
            environment = own_environment()
        else:
            hide_variables(self._told.environment)
            environment = {"PATH": os.defpath} | self._told.environment | self._channel.variables
        return environment | {"PATH": self.path} if self.path else environment

    @property
    def workspace(self) -> Path:
        """The run's folder. An agent on another machine has its own."""
        return Path(self._workspace) if self._workspace else project_dir()

    @cached_property
    def changes(self) -> "StepChanges":
        """Applies a ChangeSet whole and so that it can be undone, or holds one while it waits."""
        from switchboard.common.sdk.changes import StepChanges

        return StepChanges(self.run_id, self.step_id, self.attempt, self.outcome, self._channel.remote)

    @property
    def usage(self) -> Usage:
        """This step's token counts. `llm` adds to them by itself."""
        self.outcome.usage = self.outcome.usage or Usage()
        return self.outcome.usage

    @cached_property
    def llm(self) -> "LLM":
        """The model configured for this agent."""
        from switchboard.common.config.settings import load_config

        return self.llm_with(load_config().llm(self._message.node_id))

    def llm_with(self, settings: "ModelSettings") -> "LLM":
        """A model whose calls count as this step's. The step's own `model` replaces that of `settings`."""
        from switchboard.common.config.settings import override

        if self._told.model:
            settings = override(settings, {"model": self._told.model})
        llm = self._model(settings)
        llm.on_status, llm.on_call = lambda text: self.progress(f"{text}\n"), self.record_call
        return llm

    def _model(self, settings: "ModelSettings") -> "LLM":
        from switchboard.common.llm import LLM

        return LLM(settings)

    def record_call(self, call: ModelCall) -> None:
        """Keeps a call with the run, and counts it against the budgets. `llm` does this by itself."""
        self.usage.add(call.usage)
        if self._on_call:
            self.outcome.counted = self.outcome.counted or Usage()
            self.outcome.counted.add(call.usage)
            self._on_call(call)

    def progress(self, text: str) -> None:
        """Adds to the step's live output. Safe from any thread."""
        self._channel.say(self._message, "progress", text)

    def stream(self, text: str) -> None:
        """Sends the next piece of the step's text result, which may be the answer that the user awaits."""
        self._channel.say(self._message, "stream", text)

    def summarize(self, text: str) -> None:
        """Sets `{{step:ID.summary}}`, which is otherwise the start of the result."""
        self.outcome.summary = as_text(text)

    def report(self, kind: str, text: str, key: str = "", supersedes: str = "") -> None:
        """Adds a decision, fact, artifactRef, issue or resource to the run's shared state."""
        fields = {"kind": kind, "text": text, "key": key, "supersedes": supersedes}
        self.outcome.entries.append(Entry.model_validate(fields))

    def mark(self, keys: list[str]) -> None:
        """Counts these keys as seen by this pipeline, once the run succeeds."""
        self.outcome.marks += map(str, _listed(keys))

    async def unseen(self, keys: list[str]) -> list[str]:
        """The keys that no earlier successful run of this pipeline has marked."""
        return list(await self._request("unseen", _listed(keys)))

    async def ask(self, question: str) -> str:
        """Waits for a person's reply. The step's timeout is paused meanwhile."""
        return str(await self._request("ask", {"question": question}))

    async def confirm(self, question: str, risk: Risk = "read") -> None:
        """Waits for approval if a model chose this step and the run does not allow `risk`.

        No run allows `read`, so that asks always. Raises StepError on rejection.
        """
        await self._request("ask", {"question": question, "risk": risk})

    async def call(self, agent: str, input: dict[str, Any] | None = None, prompt: str | None = None) -> Any:
        """Runs a child step under the approval policy. Returns its result, or raises StepError."""
        return await self._request("call", {"agent": agent, "input": input or {}, "prompt": prompt})

    async def agents(self) -> list[NodeDescriptor]:
        """The available agents."""
        return [NodeDescriptor.model_validate(agent) for agent in await self._request("agents", None)]

    def _require_whole(self, name: str) -> None:
        if problem := self._told.withheld.get(name):
            raise StepError(problem, retryable=False)

    async def _request(self, kind: Kind, payload: Any) -> Any:
        if has_content(payload):
            payload = with_references(payload)
        # The ref depends on the content alone, so a step that is sent again gets its earlier replies.
        digest = hashlib.sha256(to_json([kind, payload])).hexdigest()[:10]
        self._requests[digest] += 1
        reply = await self._channel.request(self._message, kind, f"{digest}{self._requests[digest]}", payload)
        if reply.error is not None:
            raise StepError(reply.error, reply.result, retryable=not reply.report or reply.report.retryable)
        return reply.result


def _listed(keys: list[str]) -> list[str]:
    if isinstance(keys, str):  # each of its letters would count as a key
        raise TypeError("`keys` takes a list. Put a single one in brackets.")
    return list(keys)
