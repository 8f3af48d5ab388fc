"""Answer a run's question."""

import click

from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.follow import move_on
from switchboard.nodes.dataflow.launcher import attached


@command('3f9c "The blue one"')
@options.run
@click.argument(
    "steps", type=options.Identifier(), nargs=-1, metavar="[STEP]", help="the step; by default, all that wait"
)
@click.argument("text", help="the answer")
@options.as_json
def reply(run: str, steps: tuple[str, ...], text: str, as_json: bool) -> int:
    if len(steps) > 1:
        raise click.UsageError("Too many arguments. Put quotes around an answer of several words.")
    step = steps[0] if steps else None
    with attached() as api:
        return move_on(api, run, step, "reply", {"text": text}, as_json)
