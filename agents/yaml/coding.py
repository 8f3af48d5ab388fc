"""Claude Code, Codex and Cursor, run headless in the workspace."""

import os
import re
import tempfile
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field

from switchboard import Context, Prompt, StepError
from switchboard.agents.yaml.changes import Changes
from switchboard.agents.yaml.prompting import (
    PROMPTED,
    instructions,
    outside_assignment,
)
from switchboard.common.config.agent_file import AgentFile, Command, Section
from switchboard.common.llm.coding_cli import CLIS, Access, Session
from switchboard.common.protocol.messages import ADVANCED
from switchboard.common.sdk.driver import Driver, Result
from switchboard.common.sdk.programs import step_environment
from switchboard.common.secrets.known import child_environment
from switchboard.common.text import clip

_REPORT = (
    "If later steps should know of a design decision or an open problem, end your reply with one line for "
    "each, starting with DECISION: or ISSUE:."
)
_REPORTED = re.compile(r"^[-* \t]*(DECISION|ISSUE)\**[:：]\**[ \t]*(\S.*)$", re.MULTILINE)
_ARTIFACTS = 50


class CodingSettings(Section):
    command: Command = Field(default_factory=list)  # replaces the program, and may add flags
    args: Command = Field(default_factory=list)  # go after the driver's own flags
    env: dict[str, str] = Field(default_factory=dict)


class Coding(Driver):
    options: ClassVar[dict[str, Any]] = PROMPTED | {
        "uses_workspace": True,
        "uses_environment": True,
        "timeout": 3600,
    }
    reads = ("model",)

    def __init__(self, file: AgentFile) -> None:
        super().__init__(file)
        self.config = self.settings(CodingSettings)
        self.cli = CLIS[file.driver]

    async def health(self) -> None:
        self.cli.find(self.config.command, child_environment() | self.config.env)

    async def execute(
        self, task: Prompt, ctx: Context, access: Access = "read", model: Annotated[str, ADVANCED] = ""
    ) -> Result:
        env = step_environment(ctx) | self.cli.own_variables(ctx.environment) | self.config.env
        session = self.cli(ctx.progress)
        program = self.cli.find(self.config.command, env)
        command = session.command(
            program, access, model or self.file.model, ctx.workspace, env, self.config.env
        )
        asked = await outside_assignment(task, ctx, opens_paths=True)
        prompt = f"{instructions(self.file, ctx)}\n\n{_REPORT}\n\n{asked}"
        failure = None
        with tempfile.TemporaryDirectory() as scratch:
            changes = Changes(ctx, Path(scratch))
            if access == "write":
                await changes.begin()
            try:
                async with command as argv:
                    await session.run([*argv, *self.config.args], ctx.workspace, env, prompt, ctx.umask)
            except StepError as error:
                failure = error
            finally:
                ctx.partial = {"stdout": session.text, "exit_code": None}
                ctx.usage.add(session.usage)
            files, diff = await changes.end()
        if access == "write" and not changes.before:
            files = sorted(
                {os.path.relpath(ctx.workspace / name, ctx.workspace) for name in session.edited()}
            )
        # Shaped as a command's result, so that its last words are the step's output and the run's answer.
        content = {"stdout": session.text, "exit_code": session.exit_code, "files": files, "diff": diff}
        _report(session, files, ctx)
        if failure:
            raise StepError(str(failure), content, failure.retryable)
        if session.blocked_edits and not files:  # the program exits with 0 all the same
            fix = "" if access == "write" else " Give the step `access: write`."
            raise StepError(f"{self.cli.name} was not allowed to make its changes.{fix}", content, False)
        return Result(content, session.tools)


def _report(session: Session, files: list[str], ctx: Context) -> None:
    ctx.summarize(clip(session.text, 500))
    for kind, text in _REPORTED.findall(session.text):
        ctx.report(kind.lower(), clip(text.strip(), 1000))
    for denied in dict.fromkeys(session.denied):
        ctx.report("issue", f"{session.name} was not allowed: {denied}")
    for name in files[:_ARTIFACTS]:
        ctx.report("artifactRef", name)
