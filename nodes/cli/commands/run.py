"""Run a pipeline file."""

from typing import Any

import click

from switchboard.common.text import one_line
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put, put_json, put_table
from switchboard.nodes.cli.display.progress import advice_line
from switchboard.nodes.cli.files import attach
from switchboard.nodes.cli.submit import parameters, pipeline_body, start
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached
from switchboard.nodes.dataflow.terminal import note


@command("check.yaml --set target=src")
@click.argument("file", type=options.PATH, help="the pipeline")
@options.pairs
@click.option("--attach", "files", multiple=True, metavar="NAME=FILE", help="a file as a parameter")
@options.starting
@click.option("--dry-run", is_flag=True, help="check the file and show its steps, and run nothing")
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
    if not (dry_run or mermaid):
        return start(body | {"attachments": attached_files}, as_json=as_json, **starting)
    with attached() as api:
        checked = api.post(route("pipelines", "check"), **body)
    if as_json:
        put_json(checked)
    elif mermaid:
        put(checked["mermaid"])
    else:
        rows = [
            [step["id"], step["agent"], step["risk"], ", ".join(step["after"]), one_line(step["input"], 70)]
            for step in checked["steps"]
        ]
        put_table([["STEP", "AGENT", "RISK", "AFTER", "INPUT"], *rows])
        note(advice_line(checked["advice"]))
    return 0
