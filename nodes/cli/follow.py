"""Follows a run until it ends, or waits for a person who is not there."""

import signal
import sys
from typing import TYPE_CHECKING, Any

from switchboard.common.values.references import is_reference, references_in
from switchboard.nodes.caller import runs
from switchboard.nodes.cli.display.outcome import conclude
from switchboard.nodes.cli.display.output import interactive, put_bytes
from switchboard.nodes.cli.display.progress import Progress
from switchboard.nodes.cli.files import put_file
from switchboard.nodes.dataflow.api import Api, route
from switchboard.nodes.dataflow.terminal import note, status_line, tell

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView


def follow(api: Api, run: "RunView", after: int, as_json: bool) -> int:
    """Shows the events after `after`, then the outcome. Returns the exit code."""
    progress = Progress(stream_answer=not as_json)
    run = watch(api, run, after, progress)
    is_data = run["status"] == "succeeded" and not sys.stdout.isatty()
    if is_data and run["inexact"] and not as_json:
        with api.download(route("runs", run["id"], "answer")) as exact:
            put_bytes(exact)
        return conclude(api, run, as_json)
    if is_data and is_reference(run["answer"]) and not as_json:
        put_file(run["id"], run["answer"])
        return conclude(api, run, as_json)
    if is_data and not run["inexact"]:
        run["answer"] = runs.whole_answer(api, run)
    if not as_json:
        is_earlier = any(each["answer"] == run["answer"] for each in run["earlier_answers"][-1:])
        says_why = run["status"] == "failed" and run["query"] and not is_earlier
        has_answer = run["status"] == "succeeded" or says_why
        progress.finish(run["answer"] if has_answer else None, is_prose=bool(run["query"]))
        if has_answer and references_in(run["answer"]):
            note(f"`switchboard show {run['id']} --save DIR` saves the answer's files.")
    return conclude(api, run, as_json)


def move_on(api: Api, run_id: str, step: str | None, verb: str, body: dict[str, Any], as_json: bool) -> int:
    """Sends a command about a run or one of its steps, and follows what comes of it."""
    before = api.get(route("runs", run_id))
    run = runs.command(api, before["id"], step, verb, body)
    if run["id"] == before["id"]:
        return follow(api, run, before["seq"], as_json)
    note(f"Run {run['id']}, a fork of {before['id']}")
    return follow(api, run, 0, as_json)


def watch(api: Api, run: "RunView", after: int, progress: Progress) -> "RunView":
    """Ctrl-C cancels the run. Ctrl-D at a prompt leaves it waiting. Closing the terminal does neither."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    asking, follower = interactive(), runs.Follower(api, run, after)
    progress.bar.resume(run["steps"])
    try:
        while True:
            for event in follower.events(until_a_step_waits=asking):
                progress.show(event)
            status_line("")
            if asking and any(step["wait"] for step in follower.run["steps"]):
                asking = _ask(api, run["id"])
                follower.look()
            elif follower.is_settled:
                return follower.run
    except KeyboardInterrupt:
        tell("\nCancelling. Press Ctrl-C again to leave at once.")
        return runs.give_up(api, run["id"])


def _ask(api: Api, run_id: str) -> bool:
    from switchboard.nodes.cli.approvals import ask_about

    try:
        ask_about(api, run_id)
    except EOFError:
        tell("")
        return False
    return True
