"""Write the model's plan as a pipeline file, and run nothing."""

from pathlib import Path

import click

from switchboard.common.errors import InputError
from switchboard.common.files.saving import replace_file
from switchboard.nodes.caller.bodies import workspace_folder
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.outcome import conclude
from switchboard.nodes.cli.display.progress import Progress
from switchboard.nodes.cli.follow import follow, watch
from switchboard.nodes.cli.submit import request_text
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached
from switchboard.nodes.dataflow.terminal import note


@command('"Digest the tech news into news.md" -o news.yaml')
@options.request
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help="where to save it")
@options.workspace
@options.as_json
def plan(request: tuple[str, ...], output: str | None, workspace: str | None, as_json: bool) -> int:
    body = {"query": request_text(request), "workspace": workspace_folder(workspace), "plan_only": True}
    if output and not Path(output).parent.is_dir():
        raise InputError(f"Cannot write {output}: its folder does not exist.")
    if output and Path(output).is_dir():
        raise InputError(f"Cannot write {output}: it is a folder.")
    with attached() as api:
        started = api.post(route("runs"), **body)
        if not output:
            return follow(api, started, 0, as_json)
        planned = watch(api, started, 0, Progress(stream_answer=False))
        if planned["status"] == "succeeded":
            replace_file(Path(output), planned["answer"].encode())
            note(f"Wrote {output}. `switchboard run` runs it.")
        return conclude(api, planned, as_json)
