"""Write a new agent's file."""

from string import Template

import click

from switchboard.common.errors import InputError
from switchboard.common.paths import project_dir
from switchboard.common.text import read_text
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put
from switchboard.nodes.cli.team import SCAFFOLD, agents_folder, create_file
from switchboard.nodes.dataflow.terminal import note
from switchboard.nodes.dataflow.wiring import Dataflow, agent_node


@command("weather")
@click.argument("name", help="its id")
@click.option("--yaml", is_flag=True, help="a YAML agent instead of a Python one")
def new(name: str, yaml: bool) -> None:
    agent_node(name)  # checks the name
    if name in Dataflow.of(project_dir()).nodes:
        raise InputError(f"The dataflow already has a node '{name}'. Choose another name.")
    suffix = "yaml" if yaml else "py"
    target = agents_folder() / f"{name}.{suffix}"
    if not create_file(target, Template(read_text(SCAFFOLD / f"agent.{suffix}.in")).substitute(name=name)):
        raise InputError(f"{target} already exists.")
    put(f"Wrote {target}")
    note(f"Edit it, then: switchboard add {target}")
