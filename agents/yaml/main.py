"""The node behind a YAML agent. It follows its file, so a mistake is mended without a restart."""

import inspect
import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from switchboard.agents.yaml.plugins import load_object
from switchboard.common.config.agent_file import BASE, AgentFile, agent_name
from switchboard.common.errors import InputError, SwitchboardError, describe, did_you_mean
from switchboard.common.link import connect
from switchboard.common.sdk.agent import Agent
from switchboard.common.sdk.driver import Driver
from switchboard.common.sdk.handlers import Handler
from switchboard.common.text import one_line

_BUILT_IN = {
    "llm": "switchboard.agents.yaml.llm:Llm",
    "openclaw": "switchboard.agents.yaml.openclaw:OpenClaw",
    "claude": "switchboard.agents.yaml.coding:Coding",
    "codex": "switchboard.agents.yaml.coding:Coding",
    "cursor": "switchboard.agents.yaml.coding:Coding",
    "mcp": "switchboard.agents.yaml.mcp:Mcp",
    "http": "switchboard.agents.yaml.http:Http",
    "dora": "switchboard.agents.yaml.dora_node:DoraNode",
    "mock": "switchboard.agents.yaml.mock:Mock",
}
_CONCURRENCY = 4
_TIMEOUT = 1800


def build(file: AgentFile) -> Driver:
    with file.located():
        known = {point.name: point.value for point in entry_points(group="switchboard.drivers")} | _BUILT_IN
        if file.driver not in known and ":" not in file.driver:
            raise InputError(
                f"unknown driver '{file.driver}'. {did_you_mean(file.driver, known)}", ("driver",)
            )
        kind = load_object(known.get(file.driver, file.driver), file.folder, ("driver",))
        if not (inspect.isclass(kind) and issubclass(kind, Driver)):
            raise InputError(f"driver: {file.driver} is not a subclass of switchboard.Driver.", ("driver",))
        for name in ("model", "temperature", "max_tokens", "skills", "can_delegate"):
            if kind.reads is not None and name not in kind.reads and getattr(file, name):
                raise InputError(f"{name}: the {file.driver} driver has no use for it.", (name,))
        return kind(file)


class YamlAgent(Agent):
    def __init__(self, path: Path) -> None:
        super().__init__(agent_name(path), f"The agent in {path}.")
        self.path = path
        self.blank = self.info.model_dump(exclude={"error", "incarnation"})
        self.driver: Driver | None = None
        self.busy = 0

    async def refresh(self) -> None:
        file = AgentFile.load(self.path)
        try:
            if self.driver and self.driver.file != file and not self.busy:
                driver, self.driver = self.driver, None
                await driver.close()
            if self.driver is None:
                self.driver = build(file)
                self.introduce(self.driver)
            await self.driver.health()
            self.handlers = {each.action.name: self.counted(each) for each in self.driver.handlers()}
        except Exception as error:
            if isinstance(error, InputError) and error.line:
                raise
            raise SwitchboardError(f"{self.path}: {describe(error)}") from None

    def introduce(self, driver: Driver) -> None:
        file = driver.file
        fields = self.blank | {"concurrency": _CONCURRENCY, "timeout": _TIMEOUT} | driver.options
        fields |= file.model_dump(include={"alias", "concurrency", "timeout"}, exclude_none=True)
        fields["description"] = file.role or one_line(file.system_prompt) or file.alias or file.name
        fields["persona"] = file.system_prompt or file.role if file.name == "assistant" else ""
        self.info = self.info.model_copy(update=fields)
        self.listeners |= driver.listeners

    def written(self) -> tuple[Any, list[Path]]:
        fields = self.driver and self.driver.file.model_dump(mode="json")
        return fields, [self.path, self.path.with_name(BASE)]

    def packages(self) -> set[str]:
        return {*super().packages(), type(self.driver).__module__.partition(".")[0]}

    def counted(self, handler: Handler) -> Handler:
        """A driver is not replaced under a running step. A function in a thread does not need it."""
        run: Callable[[Any, Any], Awaitable[Any]] = handler.call

        async def call(input: Any, ctx: Any) -> Any:
            self.busy += 1
            try:
                return await run(input, ctx)
            finally:
                self.busy -= 1

        return handler if handler.blocking else replace(handler, call=call)


def main() -> None:
    inputs = connect().inputs
    agent = YamlAgent(Path(" ".join(sys.argv[1:])))
    # An adapted node may speak before there is a driver to hear it.
    agent.listeners = {name: lambda _rows: None for name in inputs.keys() & {"node_reply", "node_failure"}}
    agent.serve(agent.refresh, agent.refresh)
