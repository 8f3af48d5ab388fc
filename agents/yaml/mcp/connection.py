"""A server's tools as handlers, for the driver and for skills: their risk, their turn and their paths."""

import asyncio
import os
import re
import sys
from pathlib import Path
from typing import Any

from mcp_types import CallToolResult, Tool

from switchboard import Context
from switchboard.agents.shared.protected_files import confirm_access
from switchboard.agents.yaml.mcp.results import step_result
from switchboard.agents.yaml.mcp.session import Server, Session
from switchboard.common.errors import InputError, Place, SwitchboardError, did_you_mean, dotted
from switchboard.common.paths import project_dir
from switchboard.common.protocol.messages import Action, Risk, Sends
from switchboard.common.sdk.handlers import Handler

_STOP_SECONDS = 3  # for a server to stop or finish a change that was cancelled, which it does not confirm
_PATH = re.compile(r"[^\0\n]{1,4096}")


class Connection(Session):
    def __init__(self, server: Server, agent: str) -> None:
        super().__init__(server, agent)
        self.turn = asyncio.Lock()
        self.left_out: dict[str, str] = {}  # the broken tools that were asked for, and why
        self.told_run = ""  # the last run that heard of them

    def handlers(self, names: list[str], place: Place) -> list[Handler]:
        """The named tools or, with no names, all of them. Broken ones are left out."""
        tools = {tool.name: tool for tool in self.tools}
        if unknown := [name for name in names if name not in tools]:
            name = unknown[0]
            raise InputError(
                f"{dotted(place)}: {self.name} has no '{name}'. {did_you_mean(name, tools)}", place
            )
        if not tools:
            raise SwitchboardError(f"{self.name} offers no tools.")
        broken = self.broken(names)
        for name, why in broken.items():
            if self.left_out.get(name) != why:
                print(why, file=sys.stderr, flush=True)
        self.left_out = {name: why for name, why in self.broken([]).items() if name in self.left_out} | broken
        return [self.handler(tools[name]) for name in names or tools if name not in broken]

    def broken(self, names: list[str]) -> dict[str, str]:
        """Why each cannot be used."""
        faults = self.schemas.faults
        return {
            name: f"The tool '{name}' of {self.name} is left out. Its schema is not valid: {faults[name]}."
            for name in names or [tool.name for tool in self.tools]
            if name in faults
        }

    def handler(self, tool: Tool) -> Handler:
        # `op` picks the action, so a tool's own `op` goes by another name.
        schema = dict(tool.input_schema)
        renames = {"op": "op_"} if "op" in schema.get("properties", {}) else {}
        if renames:
            schema["properties"] = {
                renames.get(name, name): each for name, each in schema["properties"].items()
            }
            schema["required"] = [renames.get(name, name) for name in schema.get("required", [])]

        async def call(input: dict[str, Any], ctx: Context) -> Any:
            arguments = {"op" if renames and name == "op_" else name: each for name, each in input.items()}
            await self.confirm_paths(arguments, risk_of(tool), ctx)
            if self.left_out and self.told_run != ctx.run_id:
                self.told_run = ctx.run_id
                ctx.progress("".join(f"{why}\n" for why in self.left_out.values()))
            takes_turn = risk_of(tool) != "read" and not self.server.parallel_writes
            send = self.call_in_turn if takes_turn else self.call
            return step_result(await send(tool.name, arguments, ctx))

        description = tool.description or tool.title or ""
        sends = sends_of(tool, schema.get("properties", {}))
        action = Action(
            name=tool.name, description=description, schema=schema, risk=risk_of(tool), sends=sends
        )
        return Handler(action, call)

    async def confirm_paths(self, arguments: dict[str, Any], risk: Risk, ctx: Context) -> None:
        """A local file server must not be a way round what `file_op` asks about."""
        if self.server.url or risk == "execute":
            return
        project = project_dir().resolve()
        folder = project / os.path.expanduser(self.server.cwd)
        for value in arguments.values():
            for text in value if isinstance(value, list) else [value]:
                if isinstance(text, str) and _PATH.fullmatch(text):
                    target = Path(os.path.realpath(folder / os.path.expanduser(text)))
                    if project in target.parents and (risk == "write" or os.path.isfile(target)):
                        await confirm_access(ctx, project, str(target.relative_to(project)), target, risk)

    async def call_in_turn(self, name: str, arguments: dict[str, Any], ctx: Context) -> CallToolResult:
        """Many servers read their whole store and write it back, so of two changes at once one is lost."""
        try:
            await self.turn.acquire()
        except asyncio.CancelledError:
            ctx.progress(
                f"Nothing was sent: {self.name} was busy with another change. "
                "With `concurrency: 1` in the agent's file, that wait is not part of a step's timeout.\n"
            )
            raise
        pause = 0
        try:
            return await self.call(name, arguments, ctx)
        except asyncio.CancelledError:
            pause = _STOP_SECONDS
            raise
        finally:
            asyncio.get_running_loop().call_later(pause, self.turn.release)


def sends_of(tool: Tool, fields: dict[str, Any]) -> Sends | None:
    """A tool that takes a URL, or says that it reaches the world, may send all of its input there."""
    is_open = tool.annotations.open_world_hint if tool.annotations else None
    if is_open is False:
        return None
    addresses = [name for name, field in fields.items() if _is_address(name, field)]
    words = [name for name in fields if name not in addresses]
    return Sends(addresses=addresses, words=words) if addresses or is_open else None


def _is_address(name: str, field: Any) -> bool:
    has_format = isinstance(field, dict) and field.get("format") in ("uri", "url")
    return has_format or name.casefold().removesuffix("s").endswith(("url", "uri"))


def risk_of(tool: Tool) -> Risk:
    """`write` needs a promise that the tool destroys nothing, or keeps to its own domain."""
    if (hints := tool.annotations) is None:
        return "execute"
    if hints.read_only_hint:
        return "read"
    return "write" if False in (hints.destructive_hint, hints.open_world_hint) else "execute"
