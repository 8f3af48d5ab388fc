"""The interface that every driver has."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel

from switchboard.common.config.agent_file import AgentFile, parse_section
from switchboard.common.errors import StepError
from switchboard.common.protocol.messages import Prompt, Risk, Usage
from switchboard.common.sdk.context import Context
from switchboard.common.sdk.handlers import Handler, handler_for

ACTION = "ask"

M = TypeVar("M", bound=BaseModel)


@dataclass
class Result:
    content: Any  # the step's result
    tool_calls: list[str] = field(default_factory=list)  # the names of the tools that ran
    usage: Usage | None = None  # beyond what `ctx.llm` has counted


class Driver:
    """One instance serves all of an agent's steps, until its file changes."""

    risk: ClassVar[Risk] = "execute"
    prose: ClassVar[bool] = False  # the content can stand as a run's answer
    options: ClassVar[dict[str, Any]] = {}  # fields of the agent's descriptor
    reads: ClassVar[tuple[str, ...] | None] = None  # if set, the only optional fields that a file may have

    def __init__(self, file: AgentFile) -> None:
        self.file = file
        self.listeners: dict[str, Callable[[list[Any]], None]] = {}  # for further inputs of the node

    def settings(self, model: type[M]) -> M:
        """`driver_config` as `model`. A mistake in it is reported with its line."""
        return parse_section(model, self.file.driver_config, ("driver_config",))

    async def execute(self, task: Prompt, ctx: Context) -> Result:
        """Does one step. Further parameters become further inputs of the agent."""
        raise StepError(
            f"{type(self).__name__} must define `execute`, or its own `handlers`.", retryable=False
        )

    async def health(self) -> None:
        """Called every few seconds. While it raises, the agent is unavailable."""

    async def close(self) -> None:
        """Called before the driver is replaced."""

    def handlers(self) -> list[Handler]:
        """The agent's actions, asked for after each health check."""
        file = self.file
        handler = handler_for(
            self.execute,
            name=ACTION,
            description=file.role,
            risk=file.risk or self.risk,
            examples=file.examples,
            answers=self.prose,
        )

        async def call(input: dict[str, Any], ctx: Context) -> Any:
            result: Result = await handler.call(input, ctx)
            if result.usage:
                ctx.usage.add(result.usage)
            if result.tool_calls:
                ctx.progress(f"\nTools used: {', '.join(dict.fromkeys(result.tool_calls))}\n")
            return result.content

        return [Handler(handler.action, call)]
