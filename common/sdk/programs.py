"""Runs a program for a step: its environment, its logs and its result."""

import os
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from switchboard.common import limits
from switchboard.common.config.settings import learn_configured_secrets
from switchboard.common.errors import StepError
from switchboard.common.paths import STATE, project_dir, state_dir
from switchboard.common.process.output import Output
from switchboard.common.process.spawn import spawn
from switchboard.common.sdk.context import Context
from switchboard.common.secrets.known import child_environment
from switchboard.common.text import end_of

if TYPE_CHECKING:
    from switchboard.common.process.sandbox.copy import Copy

_TAIL_CHARS = 2000


class ProcessResult(TypedDict):
    stdout: str
    stderr: str
    exit_code: int | None  # none if the program was stopped


def step_environment(ctx: Context) -> dict[str, str]:
    """The caller's environment, without keys."""
    learn_configured_secrets(ctx.workspace)
    env = child_environment(ctx.environment)
    if "VIRTUAL_ENV" in env and os.path.join(env["VIRTUAL_ENV"], "bin") not in env["PATH"].split(os.pathsep):
        del env["VIRTUAL_ENV"]
    return env


async def run_process(
    argv: Sequence[str],
    ctx: Context,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    copy: "Copy | None" = None,
) -> ProcessResult:
    """Runs a program to its end, by default in the workspace and in `step_environment(ctx)`.

    Output goes to the step's log and its live output. If the step is cancelled, the process tree ends and
    `ctx.partial` has the output so far. With a `copy`, the program runs in that sandbox.
    """
    out = Output(step_file(ctx, "stdout"), limits.STDOUT_BYTES, ctx.progress)
    err = Output(step_file(ctx, "stderr"), limits.STDERR_BYTES, ctx.progress)
    env = step_environment(ctx) if env is None else env

    def result(code: int | None) -> ProcessResult:
        (stdout, out_flaw), (stderr, err_flaw) = out.finish(), err.finish()
        flaws = {"stdout": out_flaw, "stderr": err_flaw}
        ctx.outcome.inexact = {name: flaw for name, flaw in flaws.items() if flaw}
        return ProcessResult(stdout=stdout, stderr=stderr, exit_code=code)

    start = copy.spawn if copy else spawn
    try:
        code = await start(argv, cwd or ctx.workspace, env, stdin, out.write, err.write, ctx.umask)
    except BaseException as error:
        ctx.partial = result(None)
        if isinstance(error, StepError):
            error.result = ctx.partial
        raise
    return result(code)


def check_exit(result: ProcessResult) -> ProcessResult:
    """Fails the step, with the end of the output, unless the exit code is 0."""
    if result["exit_code"] == 0:
        return result
    tails = (end_of(text, _TAIL_CHARS).strip() for text in (result["stdout"], result["stderr"]))
    raise StepError("\n".join([f"exit code {result['exit_code']}", *filter(None, tails)]), result)


def step_file(ctx: Context, suffix: str) -> Path:
    """`.switchboard/runs/RUN/STEP.ATTEMPT.SUFFIX`, whose folder exists unless the disk is full."""
    folder = os.path.join(project_dir(), STATE, "runs", _file_name(ctx.run_id))
    if not os.path.isdir(folder):
        with suppress(OSError):  # reported by whoever needs the file
            state_dir()
            os.makedirs(folder, exist_ok=True)
    return Path(os.path.abspath(folder), f"{_file_name(ctx.step_id)}.{ctx.attempt}.{suffix}")


def _file_name(id: str) -> str:
    if re.fullmatch(r"\w[\w.-]{0,59}", id):
        return id
    return re.sub(r"\W", "_", id[:50]) + f"-{zlib.crc32(id.encode()):x}"
