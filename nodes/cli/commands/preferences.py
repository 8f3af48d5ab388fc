"""List, add or forget preferences."""

from typing import Any

import click

from switchboard.common.errors import InputError
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.records import put_preferences
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached


@command('add react "Write in British English"')
@click.argument("words", nargs=-1, metavar="[add AGENT TEXT | forget ID]", help="`router` is the planner")
@options.as_json
def preferences(words: tuple[str, ...], as_json: bool) -> None:
    call: tuple[str, str, Any]
    match words:
        case [] | ["list"]:
            call = "GET", route("preferences"), None
        case ["add", agent, *text] if text:
            call = "POST", route("preferences"), {"agent": agent, "text": " ".join(text)}
        case ["forget", id]:
            call = "DELETE", route("preferences", id), None
        case _:
            raise InputError("Use `preferences`, `preferences add AGENT TEXT` or `preferences forget ID`.")
    with attached() as api:
        put_preferences(api.call(*call), as_json)
