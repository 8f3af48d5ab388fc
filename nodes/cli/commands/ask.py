"""Plan a request and run it."""

from typing import Any

import click

from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.submit import request_text, start


@command('"Read README.md and summarize it"')
@options.request
@options.starting
@click.option(
    "--continue",
    "follows",
    metavar="RUN",
    shell_complete=options.complete_run,
    help="follow up an earlier run",
)
def ask(request: tuple[str, ...], follows: str | None, **starting: Any) -> int:
    return start({"query": request_text(request), "continue": follows}, **starting)
