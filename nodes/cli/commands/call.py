"""Run one action of a Python agent here, with no dataflow."""

import bdb
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

import click

from switchboard.common.config.settings import learn_configured_secrets
from switchboard.common.errors import InputError, StepError, SwitchboardError, describe
from switchboard.common.paths import project_dir
from switchboard.common.protocol.messages import FlowMessage, Kind
from switchboard.common.sdk import serving
from switchboard.common.sdk.agent import Agent
from switchboard.common.sdk.launch import run_as_program
from switchboard.common.sdk.tracebacks import authors_traceback
from switchboard.common.secrets.markers import StreamRedactor, redact, redact_value
from switchboard.common.values.answers import answer_text
from switchboard.common.values.files import File, holding
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put, put_json
from switchboard.nodes.cli.submit import parameters
from switchboard.nodes.dataflow.terminal import note, tell, unless_gone
from switchboard.nodes.dataflow.wiring import Dataflow
from switchboard.nodes.testing.harness import Harness
from switchboard.nodes.testing.loading import agent_among, python_file
from switchboard.nodes.testing.values import StepFiles, as_json

_MAIN = "import sys; from switchboard.nodes.cli.main import main; sys.exit(main())"


class _Ended(BaseException):
    """Ends the agent's file at its `serve`, which never returns in a node either."""

    def __init__(self, code: int) -> None:
        self.code = code


class _AtTerminal(Harness):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent, Path.cwd(), real_model=True)
        self.redactor = StreamRedactor()
        self.line = ""

    def say(self, step: FlowMessage, kind: Kind, text: str) -> None:
        if kind == "progress":
            *lines, self.line = (self.line + self.redactor.feed(text)).split("\n")
            for line in lines:
                note(line)

    def perform(self, action: str, input: dict[str, Any]) -> Any:
        try:
            return self.call(action, **input)
        finally:
            if rest := self.line + self.redactor.flush():
                note(rest)

    def answer_question(self, question: str) -> str:
        tell(redact(question), end=" ")
        if not (line := sys.stdin.readline()):
            raise StepError("The question got no reply on standard input.", retryable=False)
        return line.rstrip("\r\n")

    def answer_call(self, agent: str, input: dict[str, Any]) -> Any:
        raise StepError(f"Calling '{agent}' needs a dataflow. Run the action in a pipeline.", retryable=False)


@command("agents/weather.py greet --set name=Ada")
@click.argument("file", type=options.PATH, help="the agent")
@click.argument("action", default="", metavar="[ACTION]", help="an agent of one action does not need it")
@click.option(
    "--set", "pairs", multiple=True, metavar="NAME=VALUE", help="an input; a list or object as JSON"
)
@click.option("--attach", "files", multiple=True, metavar="NAME=FILE", help="a file as an input")
@options.as_json
def call(file: str, action: str, pairs: tuple[str, ...], files: tuple[str, ...], as_json: bool) -> int:
    path = python_file(file)
    _enter_own_environment(path)
    attached = parameters(files, "--attach takes NAME=FILE")
    input = parameters(pairs) | {name: File(Path(each).expanduser()) for name, each in attached.items()}
    learn_configured_secrets(Path.cwd())

    def run(agent: Agent) -> NoReturn:
        serving.has_begun = True
        with _failure_told():  # here, so that the traceback starts in the action
            result = _AtTerminal(agent).perform(action, input)
            working.close()
            _put_result(result, as_json)
        raise _Ended(0)

    working = ExitStack()
    serving.instead.set(run)
    sys.argv = [file]
    try:
        with working, _failure_told():
            if not sys.stdout.isatty():
                working.enter_context(_printing_to_stderr())
            names = run_as_program(str(path))
            run(agent_among(names, path))  # the file has no `serve`
    except _Ended as end:
        return end.code


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """What the agent and its programs print is no part of its result."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


@contextmanager
def _failure_told() -> Iterator[None]:
    try:
        yield
    except bdb.BdbQuit:
        raise _Ended(1) from None
    except SwitchboardError as failure:
        tell(f"error: {redact(str(failure))}")
        raise _Ended(2 if isinstance(failure, InputError) else 1) from None
    except (Exception, SystemExit) as failure:
        tell(authors_traceback(failure) or f"error: {redact(describe(failure))}")
        raise _Ended(1) from None


def _enter_own_environment(file: Path) -> None:
    """Starts the command again there, if `add --with` has made one for this file."""
    project = project_dir()
    for node in Dataflow.of(project).nodes.values():
        venv = (project / str(node.get("path"))).parent.parent
        if not (venv / "pyvenv.cfg").is_file() or venv.samefile(sys.prefix):
            continue
        if file.resolve() in [(project / word).resolve() for word in shlex.split(str(node.get("args")))]:
            python = str(venv / "bin" / "python")
            os.execv(python, [python, "-P", "-c", _MAIN, *sys.argv[1:]])


def _put_result(result: Any, wants_json: bool) -> None:
    """A pipe gets it as data: a file's bytes, and no secret hidden."""
    is_shown = sys.stdout.isatty()
    if isinstance(result, File) and not (is_shown or wants_json):
        with unless_gone(sys.stdout):
            sys.stdout.flush()
            sys.stdout.buffer.writelines(result.chunks())
            sys.stdout.flush()
        return
    with holding(StepFiles()):
        value = redact_value(as_json(result)) if is_shown else as_json(result)
    if wants_json:
        put_json(value)
    elif text := answer_text(value):
        put(text, "" if text.endswith("\n") else "\n")
