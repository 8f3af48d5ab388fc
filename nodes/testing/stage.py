"""Stands where the router would: keeps what a step says and asks, and answers from a script."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from switchboard.common.config.settings import ModelSettings
from switchboard.common.errors import ModelError, StepError
from switchboard.common.paths import project_dir
from switchboard.common.protocol.messages import FlowMessage, Kind, ModelCall, NodeDescriptor, Report
from switchboard.common.sdk.context import Context
from switchboard.nodes.dataflow.waits import is_running
from switchboard.nodes.testing.values import as_json, with_files

if TYPE_CHECKING:
    from switchboard.common.llm import LLM


class Stage:
    remote = False

    def __init__(
        self,
        *,
        replies: Iterable[Any] = (),
        real_model: bool = False,
        answers: Iterable[str] = (),
        agents: Mapping[str, Any] | None = None,
        seen: Iterable[str] = (),
        rejection: str | None = None,
    ) -> None:
        for name, given in (("replies", replies), ("answers", answers), ("seen", seen)):
            if isinstance(given, str | Mapping):
                raise TypeError(f"`{name}` takes a list. Put a single one in brackets.")
        self.replies, self.answers = deque(replies), deque(answers)
        if real_model and self.replies:
            raise TypeError("Give `replies` or `real_model`, not both.")
        self.real_model = real_model
        self.agents = dict(agents or {})
        self.seen = set(seen)
        self.rejection = rejection
        self.variables: dict[str, str] = {}
        self.said: defaultdict[str, str] = defaultdict(str)  # by kind
        self.asked: list[dict[str, Any]] = []
        self.calls: list[tuple[str, dict[str, Any]]] = []
        self.model_calls: list[ModelCall] = []

    def context_for(self, message: FlowMessage) -> Context:
        return _StagedContext(message, self)

    def say(self, step: FlowMessage, kind: Kind, text: str) -> None:
        self.said[kind] += text

    async def request(self, step: FlowMessage, kind: Kind, ref: str, payload: Any) -> FlowMessage:
        try:
            return FlowMessage(workflow_id=step.workflow_id, result=as_json(self._answer(kind, payload)))
        except StepError as failure:
            return FlowMessage(
                workflow_id=step.workflow_id,
                error=str(failure),
                result=as_json(failure.result),
                report=Report(retryable=failure.retryable),
            )

    def answer_question(self, question: str) -> str:
        if not self.answers:
            raise AssertionError(f"`answers` has none left for the question: {question}")
        return self.answers.popleft()

    def answer_call(self, agent: str, input: dict[str, Any]) -> Any:
        if agent not in self.agents:
            raise AssertionError(f"The action calls '{agent}', which `agents` does not have.")
        result: Callable[..., Any] | Any = self.agents[agent]
        if isinstance(result, Exception):
            raise result
        return result(**input) if callable(result) else result

    def _answer(self, kind: Kind, payload: Any) -> Any:
        if kind == "unseen":
            return list({str(key): key for key in payload if str(key) not in self.seen}.values())
        if kind == "agents":
            return [NodeDescriptor(id=id) for id in self.agents]
        if kind == "call":
            prompt = {} if payload["prompt"] is None else {"prompt": payload["prompt"]}
            input = with_files(as_json(payload["input"] | prompt))
            self.calls.append((payload["agent"], input))
            return self.answer_call(payload["agent"], input)
        self.asked.append(payload)
        if "risk" not in payload:
            return self.answer_question(payload["question"])
        if self.rejection is not None:
            raise StepError(self.rejection, retryable=False)
        return None


class _StagedContext(Context):
    def __init__(self, message: FlowMessage, stage: Stage) -> None:
        super().__init__(message, stage, stage.model_calls.append)
        self._stage = stage

    @cached_property
    def llm(self) -> "LLM":
        """A script needs no configuration, whose keys a test's machine may lack."""
        return super().llm if self._stage.real_model else self.llm_with(ModelSettings())

    def _model(self, settings: ModelSettings) -> "LLM":
        if not self._stage.real_model:
            from switchboard.nodes.testing.script import ScriptedLLM

            return ScriptedLLM(self._stage.replies, settings.model)
        if settings.is_embedded and not is_running(project_dir()):
            raise ModelError(
                "The embedded model needs a dataflow. Start one with `switchboard up --detach`, "
                "or choose another model with `switchboard model`.",
                retryable=False,
            )
        return super()._model(settings)
