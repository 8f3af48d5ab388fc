"""An existing dora node as an agent: a step is one message in, and the next message out."""

import asyncio
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field

from switchboard import Context, File, StepError
from switchboard.agents.yaml import dora_data
from switchboard.common.config.agent_file import AgentFile, Command, Section
from switchboard.common.errors import SwitchboardError, describe
from switchboard.common.link import Bytes, Link, connect, run_node
from switchboard.common.protocol.messages import ADVANCED
from switchboard.common.sdk.driver import Driver, Result
from switchboard.common.secrets.known import child_environment
from switchboard.common.values.references import is_reference, replace_references

_PAUSE_SECONDS = 20  # between starts of a node that fails
_START_SECONDS = 10  # without another failure, after which it counts as well again
_LATE_SECONDS = 60  # that a step waits for the answer to an earlier one, which was given up

Task = Annotated[str | File, Field(json_schema_extra={"x-prompt": True})]


class NodeSettings(Section):
    path: str = Field(min_length=1)
    args: Command = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    input: str = "data"
    output: str = "data"
    files: dora_data.Form = "bytes"  # how a file is sent


class DoraNode(Driver):
    reads = ()
    options: ClassVar[dict[str, Any]] = {"concurrency": 1}

    def __init__(self, file: AgentFile) -> None:
        super().__init__(file)
        self.config = self.settings(NodeSettings)
        self.turn = asyncio.Lock()
        self.reply: asyncio.Future[list[Any]] | None = None
        self.failure, self.failed_until = "", 0.0
        self.listeners = {"node_reply": self.on_reply, "node_failure": self.on_failure}

    def command(self) -> list[str]:
        name = os.path.expanduser(self.config.path)
        beside = self.file.folder / name
        if beside.suffix == ".py" and beside.is_file():
            return [sys.executable, str(beside), *self.config.args]
        caller = os.environ.get("SWITCHBOARD_CALLER_PATH")
        if program := shutil.which(beside) or shutil.which(name) or shutil.which(name, path=caller):
            return [program, *self.config.args]
        raise SwitchboardError(f"the node's program, {name}, is neither beside this file nor on PATH.")

    def environment(self) -> dict[str, str]:
        """What dora gave this process, less the keys."""
        dora = {name: value for name, value in os.environ.items() if name.startswith(("DORA_", "PATH"))}
        return child_environment() | dora | self.config.env

    async def health(self) -> None:
        self.command()
        if "node_request" not in connect().outputs:
            raise SwitchboardError("its node is not wired. Remove the agent, and `switchboard add` it again.")
        if time.monotonic() < self.failed_until:
            raise SwitchboardError(self.failure)

    async def execute(self, ctx: Context, task: Task = "", data: Annotated[Any, ADVANCED] = None) -> Result:  # type: ignore[override]
        value = task if data is None else data
        message = await asyncio.to_thread(self.message_for, value)
        async with self.turn:
            # A plain node's messages carry no id, so a late answer must pass before the next step is sent.
            if self.reply and not self.reply.done():
                ctx.progress("Waiting for the node to answer an earlier step.\n")
                await asyncio.wait([self.reply], timeout=_LATE_SECONDS)
                if not self.reply.done():
                    raise StepError(
                        "The node has not answered an earlier step, whose answer could pass for this one. "
                        f"If none will come, `switchboard remove {self.file.name}` and add it again."
                    )
            if isinstance(message, Bytes):
                connect().send_bytes("node_request", message)
            else:
                connect().send_values("node_request", message)
            self.reply = asyncio.get_running_loop().create_future()
            rows = await asyncio.shield(self.reply)
        if rows and isinstance(rows[0], Bytes):
            return Result(await asyncio.to_thread(dora_data.incoming, rows[0]))
        return Result(rows[0] if len(rows) == 1 and not isinstance(value, list) else rows)

    def message_for(self, value: Any) -> Bytes | list[Any]:
        """A file inside a list or an object becomes Arrow's Binary."""
        if isinstance(value, File):
            value = value.reference
        if is_reference(value) and self.config.files != "binary":
            return dora_data.outgoing(File.of(value), self.config.files)
        value = replace_references(value, lambda each: File.of(each).read_bytes())
        return value if isinstance(value, list) else [value]

    def on_reply(self, rows: list[Any]) -> None:
        if self.reply and not self.reply.done():
            self.reply.set_result(rows)

    def on_failure(self, rows: list[Any]) -> None:
        self.failure, self.failed_until = rows[0], time.monotonic() + _START_SECONDS
        if self.reply and not self.reply.done():
            self.reply.set_exception(StepError(self.failure))


def main() -> None:
    """Runs the adapted node. If that fails, connects in its place, or dora would stop the whole dataflow."""
    try:
        node = DoraNode(AgentFile.load(Path(" ".join(sys.argv[1:]))))
        if not (code := subprocess.call(node.command(), env=node.environment())):
            return
        failure = f"the node {node.config.path} exited with code {code}. Its output is in dora's log."
    except (SwitchboardError, OSError) as error:
        failure = describe(error)
    run_node(_stand_in(connect(), failure))


async def _stand_in(link: Link, failure: str) -> None:
    async def until_stopped() -> None:
        while all(event.type != "STOP" for event in await link.receive()):
            pass

    stopped = asyncio.create_task(until_stopped())
    for _ in range(_PAUSE_SECONDS):  # repeated, since the agent may be starting too
        link.send("node_failure", [failure])
        await asyncio.wait([stopped], timeout=1)
        if stopped.done():
            return
    raise SwitchboardError(failure)  # dora starts this node again
