"""Print the JSON Schema of pipeline files."""

from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put_json
from switchboard.router.plan.file import PipelineFile


@command("> pipeline.schema.json")
def schema() -> None:
    put_json(PipelineFile.model_json_schema())
