"""What all commands share: `--quiet`, an example in the help, and the project."""

import re
import sys
from collections.abc import Callable
from typing import Any

import click

from switchboard.nodes.dataflow.project import enter_project
from switchboard.nodes.dataflow.terminal import be_quiet

_OPTION = re.compile(r"-(?![0-9.])[^\s=]+(=.*)?", re.DOTALL)


def command(
    example: str = "", finds_project: bool = True, **settings: Any
) -> Callable[[Callable[..., int | None]], "Command"]:
    """Makes a function a command. It may return an exit code. `settings` are those of click's context."""

    def declare(function: Callable[..., int | None]) -> Command:
        summary = sys.modules[function.__module__].__doc__
        declared = click.command(cls=Command, help=summary, context_settings=settings)(function)
        declared.params.append(quiet_option())
        declared.example = example
        declared.finds_project = finds_project
        return declared

    return declare


def quiet_option() -> click.Option:
    def apply(_context: click.Context, _option: click.Parameter, is_given: bool) -> None:
        if is_given:
            be_quiet()

    return click.Option(
        ["-q", "--quiet"], is_flag=True, expose_value=False, callback=apply, help="show no progress"
    )


def write_example(formatter: click.HelpFormatter, line: str) -> None:
    """Never wrapped, so that it can be pasted."""
    formatter.write(f"\nexample:\n  {line.rstrip()}\n")


class Command(click.Command):
    example: str
    finds_project: bool

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_example(formatter, f"switchboard {self.name} {self.example}")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.allow_interspersed_args and not ctx.resilient_parsing:
            args = self._with_text_last(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if self.finds_project:
            enter_project()
        return super().invoke(ctx)

    def _with_text_last(self, args: list[str]) -> list[str]:
        """Puts the arguments after `--`, since click takes a reply such as "-5" or "- milk" for an option."""
        with_value = {
            name
            for param in self.params
            if isinstance(param, click.Option) and not param.is_flag
            for name in param.opts
        }
        flags: list[str] = []
        texts: list[str] = []
        words = iter(args)
        for word in words:
            if word == "--":
                texts.extend(words)
            elif word in with_value:
                value = next(words, None)
                if value is None:
                    return [word]  # for click to say that its value is missing
                flags += [word, value]
            elif _OPTION.fullmatch(word):
                flags.append(word)
            else:
                texts.append(word)
        return [*flags, "--", *texts]
