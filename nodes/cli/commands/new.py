"""Write a new agent's file, and a test for it."""

import sys
from string import Template

import click

from switchboard.common.errors import InputError
from switchboard.common.paths import project_dir
from switchboard.common.text import read_text
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put
from switchboard.nodes.cli.team import SCAFFOLD, agents_folder, create_file
from switchboard.nodes.dataflow.terminal import note, tell
from switchboard.nodes.dataflow.wiring import Dataflow, agent_node


@command("weather")
@click.argument("name", help="its id")
@click.option("--yaml", is_flag=True, help="a YAML agent instead of a Python one")
def new(name: str, yaml: bool) -> None:
    agent_node(name)  # checks the name
    if name in Dataflow.of(project_dir()).nodes:
        raise InputError(f"The dataflow already has a node '{name}'. Choose another name.")
    forms = ["agent.yaml"] if yaml else ["agent.py", "test_agent.py"]
    targets = [agents_folder() / form.replace("agent", name) for form in forms]
    if taken := next((target for target in targets if target.exists()), None):
        raise InputError(f"{taken} already exists.")
    for form, target in zip(forms, targets, strict=True):
        create_file(target, Template(read_text(SCAFFOLD / f"{form}.in")).substitute(name=name))
        put(f"Wrote {target}")
    if not yaml and name in sys.stdlib_module_names:
        tell(f"pytest would take this file for Python's `{name}`. Run it with --import-mode=importlib.")
    note(f"Edit it, then: switchboard add {targets[0]}")
