"""Say what later runs should do differently."""

import click

from switchboard.common.errors import InputError
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.records import put_preferences
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached


@command('3f9c "Keep summaries under 100 words"')
@options.run
@click.argument("text", default="", help="the preference")
@click.option("--agent", metavar="ID", help="by default, each agent of the run that uses a model")
@click.option(
    "--rating", type=click.Choice(["good", "bad"]), help="raise or lower the preferences that the run used"
)
@options.as_json
def feedback(run: str, text: str, agent: str | None, rating: str | None, as_json: bool) -> None:
    if not (text or rating):
        raise InputError("Give a preference in words, or --rating good or bad.")
    with attached() as api:
        call = route("runs", run, "feedback")
        put_preferences(api.post(call, text=text, agent=agent, rating=rating), as_json)
