"""Run again what did not succeed, and keep the other results."""

import click

from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.follow import move_on
from switchboard.nodes.cli.submit import edited_input, parameters, pipeline_body
from switchboard.nodes.dataflow.launcher import attached


@command("3f9c --step test --file check.yaml")
@options.run
@click.option("--step", metavar="ID", help="rerun this step, and those that depend on it")
@click.option("--stage", metavar="NAME", help="rerun this stage")
@click.option("--file", type=options.PATH, metavar="FILE", help="an edited pipeline to go on with")
@click.option("--input", metavar="JSON", help="run that step with this input instead")
@click.option("--fork", is_flag=True, help="go on in a new run, and leave this one as it is")
@options.pairs
@options.mode
@options.as_json
def retry(
    run: str,
    step: str | None,
    stage: str | None,
    file: str | None,
    input: str | None,
    fork: bool,
    pairs: tuple[str, ...],
    mode: str | None,
    as_json: bool,
) -> int:
    body = pipeline_body(file, pairs) if file else {"params": parameters(pairs)}
    body |= {"step": step, "stage": stage, "input": edited_input(input), "fork": fork, "mode": mode}
    with attached() as api:
        return move_on(api, run, None, "retry", body, as_json)
