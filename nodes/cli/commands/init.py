"""Write dataflow.yml, config.toml and a first pipeline."""

from pathlib import Path

import click

from switchboard.common.text import read_text
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put
from switchboard.nodes.cli.team import SCAFFOLD, create_file
from switchboard.nodes.dataflow.terminal import note
from switchboard.nodes.dataflow.wiring import bundled_file


@command("my-project", finds_project=False)
@click.argument("folder", type=options.PATH, default=".", metavar="[DIR]", help="by default this folder")
def init(folder: str) -> None:
    for source in (bundled_file(), SCAFFOLD / "config.toml", SCAFFOLD / "hello.yaml"):
        target = Path(folder, source.name)
        put(f"{'Wrote' if create_file(target, read_text(source)) else 'Kept'} {target}")
    note("Next: `switchboard run hello.yaml`, or `switchboard up` for the workbench.")
