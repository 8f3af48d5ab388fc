"""How a run stands, and what to do next."""

from typing import TYPE_CHECKING

from switchboard.nodes.cli.display.calls import spent
from switchboard.nodes.cli.display.output import put_json
from switchboard.nodes.cli.display.waits import change_of, describe_change, waiting
from switchboard.nodes.dataflow.api import Api
from switchboard.nodes.dataflow.terminal import note, tell

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView


_EXIT_CODES = {"succeeded": 0, "waiting": 3}
_TRACEBACKS = 3


def conclude(api: Api, run: "RunView", as_json: bool) -> int:
    """Shows the outcome, and returns the exit code."""
    if as_json:
        put_json(run)
    if run["status"] == "succeeded":
        note(outcome(api, run))
    else:
        tell(outcome(api, run))
    return _EXIT_CODES.get(run["status"], 1)


def outcome(api: Api | None, run: "RunView") -> str:
    id = run["id"]
    took = f" in {run['seconds']:.1f} s" if run["ended"] else ""
    tokens = f", {spent(run)}" if run["tokens"] else ""
    status = run["status"] if run["ended"] else f"is {run['status']}"
    end = f": {run['error']}" if run["error"] else "."
    lines = [*_tracebacks(run), f"Run {id} {status}{took}{tokens}{end}", run["hint"]]
    for step, wait in waiting(run):
        target = f"{id} {step['id']}"
        change = change_of(api, run, step, wait)
        if wait["kind"] == "question":
            commands = f"`switchboard reply {target} TEXT`"
        else:
            version = f" --version {change.version}" if change.version else ""
            commands = f"`switchboard approve {target}{version}` or `switchboard reject {target}`"
        lines += [describe_change(step, wait, change), f"Answer with {commands}."]
    return "\n".join(filter(None, lines))


def _tracebacks(run: "RunView") -> list[str]:
    """Of the last steps that failed, since the items of a loop may all fail alike."""
    steps = {text: step["id"] for step in run["steps"] if (text := step["traceback"])}
    return [f"In step {id}:\n{text}" for text, id in list(steps.items())[-_TRACEBACKS:]]
