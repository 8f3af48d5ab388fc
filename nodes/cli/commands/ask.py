"""Have a model carry out a request."""

from typing import Any

import click

from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.files import attach
from switchboard.nodes.cli.submit import request_text, start


@command('"Read notes.txt and summarize it"')
@options.request
@options.starting
@options.follows
@click.option(
    "--attach",
    "files",
    type=options.PATH,
    multiple=True,
    metavar="FILE",
    help="a picture, document or other file",
)
def ask(request: tuple[str, ...], follows: str | None, files: tuple[str, ...], **starting: Any) -> int:
    return start(
        {"query": request_text(request), "continue": follows, "attachments": attach(files)}, **starting
    )
