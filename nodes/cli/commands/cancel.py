"""Stop a run."""

from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.outcome import conclude
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached


@command("3f9c")
@options.run
@options.as_json
def cancel(run: str, as_json: bool) -> None:
    with attached() as api:
        conclude(api, api.post(route("runs", run, "cancel", wait=30)), as_json)
