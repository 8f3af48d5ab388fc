"""Run a pipeline file."""

from typing import Any

import click

from switchboard.common.text import one_line
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put, put_json, put_table
from switchboard.nodes.cli.display.progress import advice_line
from switchboard.nodes.cli.files import attach
from switchboard.nodes.cli.submit import parameters, pipeline_body, run_settings, start
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached
from switchboard.nodes.dataflow.terminal import note

_OUTCOMES = {"run": "run", "cached": "be cached", "skip": "be skipped", "maybe": "maybe run"}


@command("check.yaml --set target=src")
@click.argument("file", type=options.PATH, help="the pipeline")
@options.pairs
@click.option("--attach", "files", multiple=True, metavar="NAME=FILE", help="a file as a parameter")
@options.starting
@click.option("--step", type=options.Identifier(), metavar="ID", help="run only this step, and what it needs")
@click.option("--force", is_flag=True, help="run even the steps that are up to date")
@click.option("--dry-run", is_flag=True, help="check the file, and say what would run and why")
@click.option("--mermaid", is_flag=True, help="a dry run that prints a Mermaid diagram")
def run(
    file: str,
    pairs: tuple[str, ...],
    files: tuple[str, ...],
    dry_run: bool,
    mermaid: bool,
    as_json: bool,
    **starting: Any,
) -> int:
    body = pipeline_body(file, pairs)
    paths = parameters(files, "--attach takes NAME=FILE")
    attached_files = attach(list(paths.values()))
    body["params"] |= dict(zip(paths, attached_files, strict=True))
    body["attachments"] = attached_files
    if not (dry_run or mermaid):
        return start(body, as_json=as_json, **starting)
    with attached() as api:
        unread = {"force": True} if mermaid else {}  # a diagram needs no file to be read
        checked = api.post(route("pipelines", "dry-run"), **body | run_settings(**starting) | unread)
    if as_json:
        put_json(checked)
    elif mermaid:
        put(checked["mermaid"])
    else:
        rows = [
            [
                step["id"],
                step["agent"] or step["pipeline"] or "",
                step["risk"],
                ", ".join(step["after"]),
                one_line(step["input"], 70),
            ]
            for step in checked["steps"]
        ]
        put_table([["STEP", "AGENT", "RISK", "AFTER", "INPUT"], *rows])
        _put_forecast(checked["forecast"])
        note(advice_line(checked["advice"]))
    return 0


def _put_forecast(forecast: list[dict[str, Any]]) -> None:
    """Only if there is more to say than that every step runs. Of items, only those that may run."""
    if not any(line["why"] or line["outcome"] == "cached" for line in forecast):
        return
    rows = [
        [line["id"], _OUTCOMES[line["outcome"]], one_line(line["item"], 50), one_line(line["why"], 200)]
        for line in forecast
        if line["item"] is None or (line["why"] and line["outcome"] != "cached")
    ]
    put("")
    put_table([["STEP", "WOULD", "ITEM", "WHY"], *rows])
