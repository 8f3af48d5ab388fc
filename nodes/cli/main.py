"""Finds the command that is meant, and turns its errors into exit codes. Only that command is imported."""

import ast
import atexit
import gc
import os
import shlex
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import click

from switchboard.common.errors import InputError, SwitchboardError, describe, did_you_mean
from switchboard.nodes.cli.command import quiet_option, write_example
from switchboard.nodes.dataflow.terminal import tell

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_FOLDER = Path(__file__).with_name("commands")
COMMANDS = sorted(file.stem for file in _FOLDER.glob("[a-z]*.py"))


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        found: click.Command = getattr(import_module(f"switchboard.nodes.cli.commands.{name}"), name)
        return found

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            ctx.fail(f"unknown command '{args[0]}'. {_hint(args[0])}")
        return super().resolve_command(ctx, args)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing and (not args or args[0] == "help"):
            args = [*args[1:2], "--help"]
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, _summary(name)) for name in COMMANDS])
        write_example(formatter, 'switchboard ask "Read notes.txt and summarize it"')

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        names = [
            CompletionItem(name, help=_summary(name)) for name in COMMANDS if name.startswith(incomplete)
        ]
        return names + click.Command.shell_complete(self, ctx, incomplete)


def _summary(name: str) -> str:
    """Read without importing the command, since some of them take a second to load."""
    return ast.get_docstring(ast.parse((_FOLDER / f"{name}.py").read_bytes())) or ""


def _hint(word: str) -> str:
    if os.path.isfile(word):
        return f"Try: switchboard run {shlex.quote(word)}"
    if " " in word:
        return f"Try: switchboard ask {shlex.quote(word)}"
    return did_you_mean(word, COMMANDS)


@click.group(
    "switchboard",
    cls=_Commands,
    params=[quiet_option()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(
    None, "-V", "--version", package_name="dora-switchboard", message="%(prog)s %(version)s"
)
def cli() -> None:
    """Plans a request, and runs it on a team of agents."""


def main() -> int:
    # Most of a command's objects come from imports. Looking for garbage among them only delays it.
    gc.freeze()
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return cli.main(prog_name="switchboard", standalone_mode=False) or 0
    except click.Abort:
        tell("Interrupted.")
    except click.UsageError as error:
        if error.ctx:
            tell(error.ctx.get_usage())
        tell(f"error: {error.format_message()}")
        return 2
    except InputError as error:
        advice = f" Add --set {error.param}=VALUE." if error.param else ""
        tell(f"error: {error}{advice}")
        return 2
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            tell(f"error: Cannot use {error.filename}: {error.strerror}.")
            return 2
        if os.environ.get("SWITCHBOARD_DEBUG") and not isinstance(error, SwitchboardError):
            raise
        tell(f"error: {describe(error)}")
    return 1
