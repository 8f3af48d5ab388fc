"""Have a model carry out a request."""

from pathlib import Path
from typing import Any

import click

from switchboard.common.errors import InputError
from switchboard.common.text import parse_json, read_text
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
@click.option("--schema", type=options.PATH, metavar="FILE", help="a JSON Schema for the answer to fit")
def ask(
    request: tuple[str, ...], follows: str | None, files: tuple[str, ...], schema: str | None, **starting: Any
) -> int:
    work = {"query": request_text(request), "continue": follows, "schema": _read_schema(schema)}
    return start(work | {"attachments": attach(files)}, **starting)


def _read_schema(name: str | None) -> Any:
    if name is None:
        return None
    try:
        return parse_json(read_text(Path(name)))
    except ValueError as error:
        raise InputError(f"{name}: this is not JSON: {error}.") from None
