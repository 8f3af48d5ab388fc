"""Show a run."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from switchboard.common.errors import InputError
from switchboard.common.paths import project_dir
from switchboard.common.text import one_line
from switchboard.common.values.answers import answer_text
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.calls import put_calls
from switchboard.nodes.cli.display.outcome import outcome
from switchboard.nodes.cli.display.output import put, put_json, put_table
from switchboard.nodes.cli.display.records import local_time
from switchboard.nodes.cli.display.waits import waiting
from switchboard.nodes.cli.files import save_files
from switchboard.nodes.dataflow.api import ProjectApi
from switchboard.nodes.dataflow.waits import is_running
from switchboard.router.journal.reader import History

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView, StepView


_DIFF_SECONDS = 5  # reading the journal should not wait long for a dataflow that does not answer


@command("3f9c --pipeline > again.yaml")
@options.run_or_last
@options.as_json
@click.option("--pipeline", is_flag=True, help="print its steps as a pipeline file")
@click.option("--calls", is_flag=True, help="print its model calls, with their messages and cost")
@click.option("--save", type=options.PATH, metavar="DIR", help="save the files of its answer in this folder")
def show(run: str, as_json: bool, pipeline: bool, calls: bool, save: str | None) -> None:
    if pipeline and calls:
        raise click.UsageError("give --pipeline or --calls, not both")
    if save is not None and (pipeline or calls or as_json):
        raise click.UsageError("give --save alone")
    history = History(project_dir())
    run = history.find_or_last(run)
    if save is not None:
        _save(history.run(run), Path(save))
    elif pipeline:
        put(history.pipeline(run), end="")
    elif calls and as_json:
        put_json(history.calls(run))
    elif calls:
        put_calls(history.calls(run))
    elif as_json:
        put_json(history.run(run))
    else:
        _put_run(history.run(run))


def _save(run: "RunView", folder: Path) -> None:
    if not (paths := save_files(run["id"], run["answer"], folder)):
        raise InputError(f"The answer of run {run['id']} has no file.")
    put("\n".join(map(str, paths)))


def _put_run(run: "RunView") -> None:
    origin = f" as a fork of {run['forked_from']}" if run["forked_from"] else ""
    put(f"{one_line(run['title'])}\nStarted {local_time(run['created'])}{origin}, in {run['mode']} mode.\n")
    if run["steps"]:
        put_table([["STEP", "AGENT", "STATUS", "TRIES", "TIME", "RESULT"], *map(_step_row, run["steps"])])
        put("")
    for round in run["rounds"]:
        put(f"Round {round['round']} ({round['action']}): {one_line(round['message'])}")
    for entry in run["state"]:
        conflict = " (in conflict)" if entry["conflict"] else ""
        put(f"{entry['kind']}{conflict}: {one_line(entry['text'])}")
    can_preview = waiting(run) and is_running(project_dir())
    put(outcome(ProjectApi(project_dir(), _DIFF_SECONDS) if can_preview else None, run))
    if answer := answer_text(run["answer"]).rstrip("\n"):
        put(f"\n{answer}")


def _step_row(step: "StepView") -> list[object]:
    took = f"{step['ended'] - step['started']:.2f} s" if step["started"] and step["ended"] else ""
    result = one_line(step["error"] or answer_text(step["result"]), 70)
    status = "cached" if step["cached"] else step["status"]
    worker = step["agent"] or step["pipeline"] or ""
    return [step["id"], worker, status, step["attempts"], "inherited" if step["inherited"] else took, result]
