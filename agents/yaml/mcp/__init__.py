"""An MCP server as an agent, whose actions are its tools."""

from typing import Any

from pydantic import Field

from switchboard import Context, StepError
from switchboard.agents.yaml.mcp.connection import Connection
from switchboard.agents.yaml.mcp.session import Server
from switchboard.common.config.agent_file import AgentFile
from switchboard.common.errors import SwitchboardError
from switchboard.common.protocol.messages import Action
from switchboard.common.sdk.driver import Driver
from switchboard.common.sdk.handlers import Handler

__all__ = ["Connection", "Mcp", "Server"]


class McpSettings(Server):
    tools: list[str] = Field(default_factory=list)  # the only ones to offer


class Mcp(Driver):
    reads = ()

    def __init__(self, file: AgentFile) -> None:
        super().__init__(file)
        self.config = self.settings(McpSettings)
        self.connection = Connection(self.config, file.name)

    async def health(self) -> None:
        await self.connection.health()

    async def close(self) -> None:
        await self.connection.close()

    def handlers(self) -> list[Handler]:
        with self.file.located():
            handlers = self.connection.handlers(self.config.tools, ("driver_config", "tools"))
        broken = self.connection.broken(self.config.tools)
        if not handlers:
            raise SwitchboardError(" ".join(broken.values()))
        for action in (handler.action for handler in handlers):
            action.risk = self.file.risk or action.risk
            action.examples = [
                example.model_copy(update={"input": {k: v for k, v in example.input.items() if k != "op"}})
                for example in self.file.examples
                if example.input.get("op") == action.name or len(handlers) == 1
            ]
        return handlers + [_refusal(name, why) for name, why in broken.items()]


def _refusal(name: str, why: str) -> Handler:
    """No model is offered a broken tool, and a step that names it learns the cause."""

    async def call(_input: dict[str, Any], _ctx: Context) -> None:
        raise StepError(why, retryable=False)

    return Handler(Action(name=name, description=why, hidden=True), call)
