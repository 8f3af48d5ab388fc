"""An MCP server as an agent, whose actions are its tools."""

import asyncio
import os
import re
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from typing import IO, Any, Self

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CallToolResult, EmbeddedResource, TextContent, TextResourceContents, Tool
from pydantic import Field, model_validator

from agents.drivers.driver import Driver
from agents.drivers.remote import Headers, Url, origin
from agents.own_files import confirm_access
from common import Context, StepError, limits
from common.agent import Handler
from common.agent_file import AgentFile, Command, Section
from common.config import is_local
from common.errors import InputError, Place, SwitchboardError, describe, did_you_mean, dotted
from common.paths import project_dir
from common.process import guarded
from common.protocol import Action, Risk
from common.secrets import child_environment
from common.text import one_line

_ANSWER_SECONDS = 20  # a slower start goes on in the background, as when npx first fetches the server
_PAGES = 100
_PATH = re.compile(r"[^\0\n]{1,4096}")


class Server(Section):
    command: Command = Field(default_factory=list)
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str = "."
    url: Url = ""
    headers: Headers = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either `command` or `url`.")
        return self


class McpSettings(Server):
    tools: list[str] = Field(default_factory=list)  # the only ones to offer


class Mcp(Driver):
    reads = ()

    def __init__(self, file: AgentFile) -> None:
        super().__init__(file)
        self.config = self.settings(McpSettings)
        self.connection = Connection(self.config)

    async def health(self) -> None:
        await self.connection.health()

    async def close(self) -> None:
        await self.connection.close()

    def handlers(self) -> list[Handler]:
        with self.file.located():
            handlers = self.connection.handlers(self.config.tools, ("driver_config", "tools"))
        for action in (handler.action for handler in handlers):
            action.risk = self.file.risk or action.risk
            action.examples = [
                example.model_copy(update={"input": {k: v for k, v in example.input.items() if k != "op"}})
                for example in self.file.examples
                if example.input.get("op") == action.name or len(handlers) == 1
            ]
        return handlers


class Connection:
    """One session, held by a task of its own, since the SDK must leave it in the task that entered it."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.name = f"the MCP server {origin(server.url) if server.url else server.command[0]}"
        self.tools: list[Tool] = []
        self.client: Client | None = None
        self.holder: asyncio.Task[None] | None = None
        self.settled = asyncio.Event()
        self.failure = ""
        self.calls = 0

    async def health(self) -> None:
        if self.client and not self.calls:  # a server that is busy with a call may not answer another
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    self.tools = await _list_tools(self.client)
            except Exception:
                await self.close()
        if self.holder is None or self.holder.done():
            self.settled.clear()
            self.holder = asyncio.create_task(self.hold())
        try:
            await asyncio.wait_for(self.settled.wait(), _ANSWER_SECONDS)
        except TimeoutError:
            raise SwitchboardError(f"{self.name} has not answered yet.") from None
        if not self.client:
            raise SwitchboardError(f"{self.name} failed: {self.failure}")

    async def close(self) -> None:
        if self.holder and self.holder.cancel():
            await asyncio.wait([self.holder])

    async def hold(self) -> None:
        with tempfile.TemporaryFile("a+", errors="replace") as log:
            try:
                async with AsyncExitStack() as stack:
                    client = await stack.enter_async_context(
                        Client(await self.transport(stack, log), cache=None)
                    )
                    self.tools = await _list_tools(client)
                    self.client = client
                    self.settled.set()
                    await asyncio.Future()
            except Exception as error:
                size = os.fstat(log.fileno()).st_size
                said = os.pread(log.fileno(), 600, max(0, size - 600)).decode(errors="replace")
                self.failure = f"{describe(error)} {one_line(said, 600)}".strip()
            finally:
                self.client = None
                self.settled.set()

    async def transport(self, stack: AsyncExitStack, log: IO[str]) -> Any:
        server = self.server
        if server.url:
            timeout = httpx2.Timeout(None, connect=_ANSWER_SECONDS)
            http = httpx2.AsyncClient(
                headers=server.headers, timeout=timeout, trust_env=not is_local(server.url)
            )

            async def note(response: httpx2.Response) -> None:  # the SDK's error leaves the status out
                if response.is_error and not self.client:
                    print(f"(HTTP {response.status_code})", file=log, flush=True)

            http.event_hooks["response"].append(note)
            await stack.enter_async_context(http)
            return streamable_http_client(
                server.url, http_client=http, max_sse_event_size=limits.MESSAGE_BYTES
            )
        program, *args = (*server.command, *server.args)
        env = guarded(child_environment() | server.env)
        cwd = project_dir() / os.path.expanduser(server.cwd)
        parameters = StdioServerParameters(command=os.path.expanduser(program), args=args, env=env, cwd=cwd)
        return stdio_client(parameters, log)  # type: ignore[arg-type]

    def handlers(self, names: list[str], place: Place) -> list[Handler]:
        """The named tools or, with no names, all of them."""
        tools = {tool.name: tool for tool in self.tools}
        for name in (name for name in names if name not in tools):
            raise InputError(
                f"{dotted(place)}: {self.name} has no '{name}'. {did_you_mean(name, tools)}", place
            )
        if not tools:
            raise SwitchboardError(f"{self.name} offers no tools.")
        return [self.handler(tools[name]) for name in names or tools]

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
            return _content(await self.call(tool.name, arguments, ctx))

        description = tool.description or tool.title or ""
        return Handler(
            Action(name=tool.name, description=description, schema=schema, risk=risk_of(tool)), call
        )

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

    async def call(self, name: str, arguments: dict[str, Any], ctx: Context) -> CallToolResult:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            ctx.progress(f"{message or f'{progress:g} of {total or 0:g}'}\n")

        if self.client is None:
            await self.health()
        assert self.client
        self.calls += 1
        try:
            return await self.client.call_tool(name, arguments, progress_callback=on_progress)
        except MCPError as error:
            raise StepError(f"{self.name} failed: {error}") from None
        finally:
            self.calls -= 1


def risk_of(tool: Tool) -> Risk:
    """`write` needs a promise that the tool destroys nothing, or keeps to its own domain."""
    if (hints := tool.annotations) is None:
        return "execute"
    if hints.read_only_hint:
        return "read"
    return "write" if False in (hints.destructive_hint, hints.open_world_hint) else "execute"


async def _list_tools(client: Client) -> list[Tool]:
    tools, cursor = [], None
    for _ in range(_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


def _content(result: CallToolResult) -> Any:
    text = "\n".join(map(_text, result.content))
    if result.is_error:
        raise StepError(text or "The tool failed without a message.")
    data = result.structured_content
    # Servers wrap a plain value, since structured content used to have to be an object.
    if isinstance(data, dict) and list(data) in (["result"], ["content"]):
        [inner] = data.values()
        return inner if "result" in data or inner == text else data
    return text if data is None else data


def _text(block: Any) -> str:
    if isinstance(block, TextContent):
        return block.text
    if isinstance(block, EmbeddedResource) and isinstance(block.resource, TextResourceContents):
        return block.resource.text
    return f"[{block.type}: {getattr(block, 'uri', None) or getattr(block, 'mime_type', 'binary')}]"
