"""The commands for what a project has stored: its runs and preferences."""

import time
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from switchboard.common.errors import InputError
from switchboard.common.paths import project_dir
from switchboard.common.terminal import answer_text, put, put_json, put_table, tell
from switchboard.common.text import one_line
from switchboard.nodes.cli.follow import outcome
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached

if TYPE_CHECKING:
    from switchboard.common.protocol.views import Preference, StepView
    from switchboard.router.journal.reader import History


def runs(args: Namespace) -> None:
    found = _history().runs(q=args.search, status=args.status or "", limit=args.limit)
    if args.json:
        return put_json(found)
    if not found:
        return tell("No runs.")
    rows = [
        [run["id"], run["status"], _when(run["created"]), run["step_count"], one_line(run["title"], 70)]
        for run in found
    ]
    put_table([["RUN", "STATUS", "STARTED", "STEPS", "TITLE"], *rows])


def show(args: Namespace) -> None:
    history = _history()
    if args.pipeline:
        return put(history.pipeline(args.run), end="")
    run = history.run(args.run)
    if args.json:
        return put_json(run)
    put(f"{one_line(run['title'])}\nStarted {_when(run['created'])}, in {run['mode']} mode.\n")
    if run["steps"]:
        put_table([["STEP", "AGENT", "STATUS", "TRIES", "TIME", "RESULT"], *map(_step_row, run["steps"])])
        put("")
    for round in run["rounds"]:
        put(f"Round {round['round']} ({round['action']}): {one_line(round['message'])}")
    for entry in run["state"]:
        put(f"{entry['kind']}{' (in conflict)' * entry['conflict']}: {one_line(entry['text'])}")
    put(outcome(run))
    if answer := answer_text(run["answer"]).rstrip("\n"):
        put(f"\n{answer}")


def prune(args: Namespace) -> None:
    with attached() as api:
        put(f"Runs deleted: {api.post(route('prune', days=args.days))['runs']}")


def schema(_: Namespace) -> None:
    from switchboard.router.plan.file import PipelineFile

    put_json(PipelineFile.model_json_schema())


def feedback(args: Namespace) -> None:
    if not (args.text or args.rating):
        raise InputError("Give a preference in words, or --rating good or bad.")
    with attached() as api:
        call = route("runs", args.run, "feedback")
        _put_preferences(api.post(call, text=args.text, agent=args.agent, rating=args.rating), args.json)


def preferences(args: Namespace) -> None:
    call: tuple[str, str, Any] = "GET", route("preferences"), None
    match args.words:
        case ["add", agent, *text] if text:
            call = "POST", route("preferences"), {"agent": agent, "text": " ".join(text)}
        case ["forget", id]:
            call = "DELETE", route("preferences", id), None
        case words if words not in ([], ["list"]):
            raise InputError("Use `preferences`, `preferences add AGENT TEXT` or `preferences forget ID`.")
    with attached() as api:
        _put_preferences(api.call(*call), args.json)


def _history() -> "History":
    from switchboard.router.journal.reader import History

    return History(project_dir())


def _put_preferences(found: list["Preference"], as_json: bool) -> None:
    if as_json:
        return put_json(found)
    if not found:
        return tell("No preferences.")
    rows = [[each["id"], each["agent"], f"{each['confidence']:.2f}", each["text"]] for each in found]
    put_table([["ID", "AGENT", "CONFIDENCE", "TEXT"], *rows])


def _step_row(step: "StepView") -> list[object]:
    took = f"{step['ended'] - step['started']:.2f} s" if step["started"] and step["ended"] else ""
    result = one_line(step["error"] or answer_text(step["result"]), 70)
    return [step["id"], step["agent"], step["status"], step["attempts"], took, result]


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
