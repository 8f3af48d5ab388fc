"""Delete old runs."""

import click

from switchboard.common.paths import project_dir
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached
from switchboard.nodes.dataflow.terminal import note


@command("--days 30")
@click.option("--days", type=float, default=30, metavar="N", help="keep the last N days (default 30)")
def prune(days: float) -> None:
    with attached() as api:
        note(f"Project: {project_dir()}")
        put(f"Runs deleted: {api.post(route('prune', days=days))['runs']}")
