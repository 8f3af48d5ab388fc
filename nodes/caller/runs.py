"""What a caller does with a run: commands it, follows it, and takes its answer."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from switchboard.common.secrets.markers import MARKER_START
from switchboard.common.text import as_text
from switchboard.nodes.dataflow.api import Api, route
from switchboard.nodes.dataflow.terminal import tell

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView

_CANCEL_SECONDS = 4
_POLL_SECONDS = 20


def command(api: Api, run_id: str, step: str | None, verb: str, body: dict[str, Any]) -> "RunView":
    """About a run, or one of its steps."""
    call = [verb] if step is None else ["steps", step, verb]
    run: RunView = api.post(route("runs", run_id, *call), **body)
    return run


def give_up(api: Api, run_id: str) -> "RunView":
    """Cancels the run of a caller who was interrupted, unless it has just ended."""
    run: RunView = api.get(route("runs", run_id))
    if not run["ended"]:
        run = api.post(route("runs", run_id, "cancel"))
    if run["cleaning_up"]:
        return see_cleanup_out(api, run)
    stopped: RunView = api.get(route("runs", run_id, wait=_CANCEL_SECONDS))
    return stopped


def see_cleanup_out(api: Api, run: "RunView") -> "RunView":
    """A temporary dataflow would end with its caller, and the clean-up with it."""
    try:
        if run["status"] == "running":
            tell("Cleaning up. Press Ctrl-C to stop that too.")
        while run["status"] == "running":
            run = api.get(route("runs", run["id"], wait=_POLL_SECONDS))
    except KeyboardInterrupt:
        run = api.post(route("runs", run["id"], "cancel", wait=_CANCEL_SECONDS))
    return run


class Follower:
    """Gives each of a run's events once. `run` is the run as it was last seen."""

    def __init__(self, api: Api, run: "RunView", after: int) -> None:
        self.api = api
        self.run = run
        self.after = after

    @property
    def is_settled(self) -> bool:
        """Whether the run has ended or waits, and all its events have been given."""
        return self.run["status"] != "running" and self.after >= self.run["seq"]

    def look(self) -> None:
        self.run = self.api.get(route("runs", self.run["id"]))

    def events(self, until_a_step_waits: bool = False) -> Iterator[dict[str, Any]]:
        """Up to the next point at which the run may be settled."""
        if self.is_settled:
            return
        stops = ("paused", "finished", "waiting") if until_a_step_waits else ("paused", "finished")
        for event in self.api.events(self.run["id"], self.after):
            self.after = event["seq"]
            yield event
            if self.is_settled or (self.after >= self.run["seq"] and event["status"] in stops):
                break
        self.look()


def hides_secrets(value: Any) -> bool:
    return MARKER_START in as_text(value)


def whole_answer(api: Api, run: "RunView") -> Any:
    """The answer as data, with its secrets in place of their markers."""
    if hides_secrets(run["answer"]):
        return api.get(route("runs", run["id"], "answer"))
    return run["answer"]
