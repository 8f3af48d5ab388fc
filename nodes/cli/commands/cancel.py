"""Stop a run. Its clean-up still runs, unless you cancel again."""

from switchboard.nodes.caller import runs
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.outcome import conclude
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached

_WAIT_SECONDS = 10  # then it says how to stop a clean-up that hangs


@command("3f9c")
@options.run
@options.as_json
def cancel(run: str, as_json: bool) -> None:
    with attached() as api:
        view = api.post(route("runs", run, "cancel"))
        if view["cleaning_up"] and api.get(route("status"))["temporary"]:
            view = runs.see_cleanup_out(api, view)
        else:
            view = api.get(route("runs", view["id"], wait=_WAIT_SECONDS))
        conclude(api, view, as_json)
