"""Put back the files that a run changed."""

from typing import TYPE_CHECKING

import click

from switchboard.common.errors import InputError
from switchboard.common.text import one_line
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import interactive, put, put_json
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached

if TYPE_CHECKING:
    from switchboard.common.undo import RunChanges, Undone


@command("last")
@options.run_or_last
@click.option("--dry-run", is_flag=True, help="only show the run's changes")
@click.option("-y", "--yes", is_flag=True, help="do not ask; without a terminal, it never does")
@options.as_json
def undo(run: str, dry_run: bool, yes: bool, as_json: bool) -> int:
    with attached() as api:
        changes: RunChanges = api.get(route("runs", run, "changes"))
        id, view = changes["run"], api.get(route("runs", changes["run"]))
        if not dry_run and view["status"] in ("running", "waiting"):
            raise InputError(f"Run {id} is still {view['status']}. Wait, or `switchboard cancel {id}`.")
        if not as_json:
            _put_changes(changes, view["title"])
        if dry_run:
            if as_json:
                put_json(changes)
            return 0
        count = sum(file["status"] == "undoable" for file in changes["files"])
        must_ask = count and interactive() and not (yes or as_json)
        if must_ask and not click.confirm(f"Take back these changes to {_paths(count)}?", err=True):
            put("Nothing was changed.")
            return 1
        undone: Undone = api.post(route("runs", id, "undo"), version=changes["version"])
    if as_json:
        put_json(undone)
    else:
        put(_summary(changes, undone))
    return 1 if undone["refused"] else 0


def _put_changes(changes: "RunChanges", title: str) -> None:
    put(f"Run {changes['run']}: {one_line(title)}")
    for file in changes["files"]:
        if file["status"] == "undoable":
            put(file["diff"], end="")
    for file in changes["files"]:
        if file["status"] == "refused":
            put(f"{file['path']} stays as it is. {file['reason']}")
    for step in changes["lasting"]:
        put(f"Step {step['step']} ({step['agent']}) cannot be undone. {step['reason']}")


def _summary(changes: "RunChanges", undone: "Undone") -> str:
    if undone["refused"]:
        return f"Put back {_paths(len(undone['restored']))}, and refused {len(undone['refused']):,}."
    if undone["restored"]:
        return f"Put back {_paths(len(undone['restored']))}."
    if changes["files"]:
        return "Nothing to undo: its changes are already undone."
    return "Nothing to undo: no change to a file is recorded."


def _paths(count: int) -> str:
    return "1 path" if count == 1 else f"{count:,} paths"
