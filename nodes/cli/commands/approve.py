"""Let a waiting step run."""

from typing import TYPE_CHECKING

import click

from switchboard.common.errors import InputError, did_you_mean
from switchboard.nodes.cli import approvals, options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.outcome import conclude, outcome
from switchboard.nodes.cli.display.waits import waiting
from switchboard.nodes.cli.follow import follow, move_on
from switchboard.nodes.cli.submit import edited_input
from switchboard.nodes.dataflow.api import Api, route
from switchboard.nodes.dataflow.launcher import attached

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView, StepView


@command("3f9c publish")
@options.run
@options.step
@click.option("--input", metavar="JSON", help="run the step with this input instead")
@click.option("--edit", is_flag=True, help="change the input in $EDITOR first")
@click.option("--allow-agent", is_flag=True, help="also allow this agent for the rest of the run")
@click.option("--version", metavar="VERSION", help="approve only the change that was shown with this version")
@options.as_json
def approve(
    run: str,
    step: str | None,
    input: str | None,
    edit: bool,
    allow_agent: bool,
    version: str | None,
    as_json: bool,
) -> int:
    changed = edited_input(input)
    with attached() as api:
        try:
            if edit:
                return _approve_edited(api, api.get(route("runs", run)), step, allow_agent, version, as_json)
            body = {"input": changed, "allow_agent": allow_agent, "version": version}
            return move_on(api, run, step, "approve", body, as_json)
        except InputError as refusal:
            if version is None or refusal.status != 409:
                raise
            now = outcome(api, api.get(route("runs", run)))  # with the version to approve instead
            raise InputError(f"{approvals.without_diff(refusal)}\n{now}") from None


def _approve_edited(
    api: Api, run: "RunView", id: str | None, allow_agent: bool, version: str | None, as_json: bool
) -> int:
    try:
        approvals.approve_edited(api, run, _step_to_edit(run, id), allow_agent, version)
    except EOFError:
        return conclude(api, api.get(route("runs", run["id"])), as_json)
    return follow(api, api.get(route("runs", run["id"])), run["seq"], as_json)


def _step_to_edit(run: "RunView", id: str | None) -> "StepView":
    editable = {step["id"]: step for step, wait in waiting(run) if wait["template"] is not None}
    if id is None and len(editable) == 1:
        [id] = editable
    if id is None or id not in editable:
        raise InputError(f"--edit needs a waiting step to edit. {did_you_mean(id or '', editable)}")
    return editable[id]
