"""Let a waiting step run."""

import json
from typing import Any

import click

from switchboard.common.errors import InputError, did_you_mean
from switchboard.nodes.cli import approvals, options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.waits import waiting
from switchboard.nodes.cli.follow import move_on
from switchboard.nodes.dataflow.api import Api, route
from switchboard.nodes.dataflow.launcher import attached


@command("3f9c publish")
@options.run
@options.step
@click.option("--input", metavar="JSON", help="run the step with this input instead")
@click.option("--edit", is_flag=True, help="change the input in $EDITOR first")
@click.option("--allow-agent", is_flag=True, help="also allow this agent for the rest of the run")
@options.as_json
def approve(
    run: str, step: str | None, input: str | None, edit: bool, allow_agent: bool, as_json: bool
) -> int:
    try:
        changed = None if input is None else json.loads(input)
    except ValueError as error:
        raise InputError(f"--input must be a JSON object: {error}.") from None
    with attached() as api:
        if edit:
            step, changed = _edited(api, run, step)
        return move_on(api, run, step, "approve", {"input": changed, "allow_agent": allow_agent}, as_json)


def _edited(api: Api, run: str, id: str | None) -> tuple[str, Any]:
    """The step that is meant, and its new input."""
    waits = waiting(api.get(route("runs", run)))
    editable = {step["id"]: step for step, wait in waits if wait["template"] is not None}
    if id is None and len(editable) == 1:
        [id] = editable
    if id is None or id not in editable:
        raise InputError(f"--edit needs a waiting step to edit. {did_you_mean(id or '', editable)}")
    return id, approvals.edit(api, editable[id])
