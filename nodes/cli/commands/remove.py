"""Take agents out of dataflow.yml. Their files stay."""

import click

from switchboard.common.errors import InputError
from switchboard.common.paths import project_dir
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.team import editing, remove_agent


@command("weather")
@click.argument("ids", nargs=-1, required=True, metavar="ID...", help="a node's id")
def remove(ids: tuple[str, ...]) -> None:
    with editing(project_dir()) as (dataflow, changes):
        for id in ids:
            if id == "client":
                raise InputError("The client cannot be removed: every command talks to it.")
            remove_agent(dataflow, id)
            changes.append(f"Removed '{id}'.")
