"""Follows a run until it ends, or waits for a person who is not there."""

import signal
import sys
from typing import TYPE_CHECKING

from switchboard.common.secrets.markers import MARKER_START
from switchboard.common.terminal import interactive, put_bytes, put_json, tell
from switchboard.common.text import as_text
from switchboard.nodes.cli.progress import Progress
from switchboard.nodes.dataflow.api import Api, route

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView

_EXIT_CODES = {"succeeded": 0, "waiting": 3}


def follow(api: Api, run: "RunView", after: int, as_json: bool) -> int:
    """Shows the events after `after`, then the outcome. Returns the exit code."""
    progress = Progress(stream_answer=not as_json)
    run = watch(api, run, after, progress)
    is_data = run["status"] == "succeeded" and not sys.stdout.isatty()
    if is_data and run["inexact"] and not as_json:
        with api.download(route("runs", run["id"], "answer")) as exact:
            put_bytes(exact)
        return conclude(run, as_json)
    if is_data and not run["inexact"] and MARKER_START in as_text(run["answer"]):
        run["answer"] = api.get(route("runs", run["id"], "answer"))
    if not as_json:
        progress.finish(run["answer"] if run["status"] == "succeeded" else None, is_prose=bool(run["query"]))
    return conclude(run, as_json)


def watch(api: Api, run: "RunView", after: int, progress: Progress) -> "RunView":
    """Ctrl-C cancels the run. Ctrl-D at a prompt leaves it waiting. Closing the terminal does neither."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    asking = interactive()
    try:
        while True:
            if run["status"] == "running" or after < run["seq"]:
                for event in api.events(run["id"], after):
                    progress.show(event)
                    after = event["seq"]
                    settled = event["status"] in ("paused", "finished") or run["status"] != "running"
                    if after >= run["seq"] and (settled or (asking and event["status"] == "waiting")):
                        break
                run = api.get(route("runs", run["id"]))
            if asking and any(step["wait"] for step in run["steps"]):
                asking = _ask(api, run["id"])
                run = api.get(route("runs", run["id"]))
            elif run["status"] != "running" and after >= run["seq"]:
                return run
    except KeyboardInterrupt:
        tell("\nCancelling. Press Ctrl-C again to leave at once.")
        last: RunView = api.get(route("runs", run["id"]))
        if not last["ended"]:
            last = api.post(route("runs", run["id"], "cancel", wait=4))
        return last


def _ask(api: Api, run_id: str) -> bool:
    from switchboard.nodes.cli.approvals import ask_about

    try:
        ask_about(api, run_id)
    except EOFError:
        tell("")
        return False
    return True


def conclude(run: "RunView", as_json: bool) -> int:
    if as_json:
        put_json(run)
    tell(outcome(run))
    return _EXIT_CODES.get(run["status"], 1)


def outcome(run: "RunView") -> str:
    """How the run stands, and what to do next."""
    id = run["id"]
    took = f" in {run['ended'] - run['created']:.1f} s" if run["ended"] else ""
    tokens = f", {run['tokens']:,} tokens" if run["tokens"] else ""
    status = run["status"] if run["ended"] else f"is {run['status']}"
    lines = [f"Run {id} {status}{took}{tokens}{': ' + run['error'] if run['error'] else '.'}", run["hint"]]
    if any(step["wait"] for step in run["steps"]):
        from switchboard.nodes.cli.approvals import describe_wait, waiting

        for step, wait in waiting(run):
            verbs = ["reply {} TEXT"] if wait["kind"] == "question" else ["approve {}", "reject {}"]
            commands = " or ".join(f"`switchboard {verb.format(id + ' ' + step['id'])}`" for verb in verbs)
            lines += [describe_wait(run, step, wait), f"Answer with {commands}."]
    return "\n".join(filter(None, lines))
