"""Build an agent's own environment. `add --with` makes this its node's `build`."""

from pathlib import Path

import click

from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.venvs import build_venv


@command(".switchboard/venvs/weather requests", finds_project=False, allow_interspersed_args=False)
@click.argument("folder", type=options.PATH, metavar="DIR", help="the environment")
@click.argument("packages", nargs=-1, metavar="[PACKAGE]...", help="as for `pip install`")
def venv(folder: str, packages: tuple[str, ...]) -> None:
    build_venv(Path(folder), list(packages))
