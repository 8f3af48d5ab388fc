"""Runs commands."""

import asyncio
import os
import re
import shlex
import shutil
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Annotated

from pydantic import Field

from switchboard import ADVANCED, Agent, Context, File, InputError, Preview, StepError, Template
from switchboard.agents.shell import copies
from switchboard.agents.shell.outbox import collect
from switchboard.agents.shell.script import spelled_out, to_script, with_values
from switchboard.config import dotenv_of, load_config
from switchboard.process import ProcessResult, check_exit, run_process, step_environment, step_file
from switchboard.sandbox import Copy, why_no_sandbox
from switchboard.text import hide

_ON_A_COPY = (
    "Run a shell command in a sandbox, on a copy of the workspace. Its file changes are applied if it "
    "succeeds, and nothing else outlasts it. Set outside only if it needs the network, keys, other folders "
    "or other processes."
)

agent = Agent(
    "shell",
    "Runs shell commands.",
    concurrency=16,
    timeout=3600,
    uses_workspace=True,
    uses_environment=True,
    uses_previous=False,
)


@agent.action(
    risk="execute",
    examples=[
        {"request": "Run make test", "input": {"command": "make test"}},
        {"request": "How much disk space is free?", "input": {"command": "df -h"}},
    ],
)
async def run(
    command: Template,
    ctx: Context,
    stdin: Annotated[str | File, Field(json_schema_extra={"x-prompt": True}), ADVANCED] = "",
    cwd: Annotated[str, ADVANCED] = ".",
    env: Annotated[dict[str, str] | None, ADVANCED] = None,
    login: Annotated[bool, ADVANCED] = False,
    packages: Annotated[list[str] | None, ADVANCED] = None,
    keys: Annotated[list[str] | None, ADVANCED] = None,
    outside: Annotated[bool, ADVANCED] = False,  # the router acts on it
) -> ProcessResult:
    """Run a shell command."""
    script = to_script(command)
    if not script.strip():
        raise InputError("The command is empty.")
    if not cwd or _enters_nothing(command):
        raise InputError("The folder to work in is empty text. Write `.` for the workspace itself.")
    if not (folder := ctx.workspace / os.path.expanduser(cwd)).is_dir():
        raise InputError(f"cwd: there is no folder {folder}.")
    workspace = ctx.workspace
    if ctx.on_copy:  # the sandbox has no link that leads there
        workspace, folder = workspace.resolve(), folder.resolve()
    environment = step_environment(ctx) | {"PWD": os.path.abspath(folder)}
    environment.setdefault("PYTHONUNBUFFERED", "1")  # or a timeout would lose what Python had printed
    # Like a recipe or a CI job, a script of several lines stops at the first that fails.
    options = "-ec" if "\n" in script.strip() else "-c"
    if venv := _virtual_environment(folder, workspace):
        environment |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{environment['PATH']}"}
        if login and not packages:  # a profile may have reset PATH
            script = f'PATH={shlex.quote(f"{venv}/bin")}:"$PATH"; {script}'
    inserted, files = list(command.values), list(command.files)
    if isinstance(stdin, File):
        script = f'exec <"$_switchboard_{len(inserted)}"; {script}'
        files.append(len(inserted))
        inserted.append(str(await asyncio.to_thread(lambda: stdin.path)))
    piped = stdin if isinstance(stdin, str) else ""
    own = await _keys(keys or [], ctx) | (env or {})

    async def once(copy: Copy | None) -> ProcessResult:
        outbox, values = step_file(ctx, "outbox"), step_file(ctx, "values")
        try:
            if copy:
                copy.variables = {"SWITCHBOARD_OUTBOX": str(copy.share(outbox))} | own
                seen = [_shared(each, copy) if n in files else each for n, each in enumerate(inserted)]
                variables, text = environment, with_values(script, seen, values, copy.share(values))
            else:
                variables = environment | {"SWITCHBOARD_OUTBOX": str(outbox)} | own
                text = with_values(script, inserted, values)
            argv = _wrapped([_bash(), options, text, "bash"], login, packages, variables)
            result = await run_process(argv, ctx, cwd=folder, env=variables, stdin=piped, copy=copy)
            return _checked(result, outbox, ctx)
        finally:
            values.unlink(missing_ok=True)
            outbox.unlink(missing_ok=True)

    return await (copies.work_on_copy(once, ctx) if ctx.on_copy else once(None))


@agent.preview(run)
def preview_run(command: Template, ctx: Context) -> Preview:
    if ctx.on_copy:
        return copies.preview(ctx)
    return Preview(diff=spelled_out(command), state="input")  # to which an approval is bound anyway


def _shared(path: str, copy: Copy) -> str:
    return str(copy.share(Path(path), os.path.basename(path)))


def _checked(result: ProcessResult, outbox: Path, ctx: Context) -> ProcessResult:
    try:
        collect(outbox, ctx)
    except InputError as error:
        check_exit(result)
        message = f"The command ran, but its outbox is wrong: {error}"
        raise StepError(message, result, retryable=False) from None
    return check_exit(result)


def _enters_nothing(command: Template) -> bool:
    """`cd ""` succeeds and stays where it is, so what follows would act on the wrong folder."""
    around = zip(command.parts, command.values, command.parts[1:], strict=False)
    return any(
        not value
        and re.search(r"""\b(?:cd|pushd)\s+["']?\Z""", before)
        and re.match(r"""["']?(?:[\s;&|)]|\Z)""", after)
        for before, value, after in around
    )


def _wrapped(
    argv: list[str], login: bool, packages: list[str] | None, environment: dict[str, str]
) -> list[str]:
    shell = environment.get("SHELL") or argv[0]
    if packages:
        from uv import find_uv_bin

        wanted = (f"--with={package}" for package in packages)
        argv = [find_uv_bin(), "run", "--quiet", "--no-project", *wanted, "--", *argv]
    elif login and Path(shell).name == "bash":
        return [shell, "-l", *argv[1:]]  # one shell, so that the profile's functions are there too
    return [shell, "-l", "-c", f"exec {shlex.join(argv)}"] if login else argv


@cache
def _bash() -> str:
    if bash := shutil.which("bash") or shutil.which("bash", path=os.defpath):
        return bash
    raise InputError("Commands run in bash, which is not on PATH. Install it.")


def _virtual_environment(folder: Path, workspace: Path) -> Path | None:
    """The nearest one, from the command's folder up to the workspace."""
    inner = takewhile(lambda place: place.is_relative_to(workspace), folder.parents)
    places = dict.fromkeys((folder, *inner, workspace))
    venvs = (f"{place}/{name}" for place in places for name in (".venv", "venv"))
    return next((Path(venv) for venv in venvs if os.path.isfile(f"{venv}/pyvenv.cfg")), None)


async def _keys(names: list[str], ctx: Context) -> dict[str, str]:
    """The variables of the environment or `.env` that this one command is trusted with."""
    if not names:
        return {}
    if ctx.author == "model":
        await ctx.confirm(f"Give this command {', '.join(names)}?")
    known = load_config().dotenv | dotenv_of(ctx.workspace) | ctx.environment
    if missing := [name for name in names if name not in known]:
        raise InputError(f"keys: {missing[0]} is not set. Export it or put it in .env.")
    keys = {name: known[name] for name in names}
    for name, value in keys.items():
        hide(value, name)
    return keys


async def offer_sandbox() -> None:
    """Until one is seen to work, every command that a model chose asks first."""
    if await why_no_sandbox() is None:
        action = agent.handlers["run"].action
        action.description = _ON_A_COPY
        action.on_copy_unless = ["outside", "packages", "login", "keys"]
        action.inputs["properties"]["outside"].pop("x-advanced", None)


def main() -> None:
    agent.serve(offer_sandbox)
