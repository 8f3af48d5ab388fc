"""List runs, newest first."""

from typing import get_args

import click

from switchboard.common.paths import project_dir
from switchboard.common.protocol.views import RunStatus, RunSummary
from switchboard.common.text import one_line
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.calls import dollars
from switchboard.nodes.cli.display.output import put_json, put_table
from switchboard.nodes.cli.display.records import local_time
from switchboard.nodes.dataflow.terminal import note
from switchboard.router.journal.reader import History
from switchboard.router.journal.search import Search


@command("--status failed")
@click.argument("text", default="", help="only runs with these words in their title, file or error")
@click.option("--status", type=click.Choice([*get_args(RunStatus), "preview"]), help="only these")
@click.option("--limit", type=options.Count(), default=20, metavar="N", help="how many (default 20)")
@options.as_json
def runs(text: str, status: str | None, limit: int, as_json: bool) -> None:
    found = History(project_dir()).runs(Search(text, status or ""), limit)
    if as_json:
        return put_json(found)
    if not found:
        return note("No runs.")
    put_table([["RUN", "STATUS", "STARTED", "STEPS", "COST", "TITLE"], *map(_row, found)])


def _row(run: RunSummary) -> list[object]:
    cost = dollars(run["cost"]) if run["tokens"] else "-"
    started = local_time(run["created"])
    status = "preview" if run["preview"] and run["status"] == "succeeded" else run["status"]
    return [run["id"], status, started, run["step_count"], cost, one_line(run["title"], 70)]
