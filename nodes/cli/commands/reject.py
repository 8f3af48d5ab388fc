"""Refuse a waiting step."""

import click

from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.follow import move_on
from switchboard.nodes.dataflow.launcher import attached


@command('3f9c publish --reason "Use the staging folder"')
@options.run
@options.step
@click.option("--reason", default="", help="why; a replan sees it")
@options.as_json
def reject(run: str, step: str | None, reason: str, as_json: bool) -> int:
    with attached() as api:
        return move_on(api, run, step, "reject", {"reason": reason}, as_json)
