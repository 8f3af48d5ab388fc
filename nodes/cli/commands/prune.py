"""Delete old runs."""

import click

from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached


@command("--days 30")
@click.option("--days", type=float, default=30, metavar="N", help="keep the last N days (default 30)")
def prune(days: float) -> None:
    with attached() as api:
        put(f"Runs deleted: {api.post(route('prune', days=days))['runs']}")
