"""Wire agents into dataflow.yml, and into the running dataflow."""

import os
from pathlib import Path
from typing import Any

import click

from switchboard.common.config.agent_file import READY_MADE, AgentFile, agent_files, is_agent_file
from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.paths import STATE, project_dir
from switchboard.common.text import read_text
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.team import agents_folder, create_file, editing, remove_agent
from switchboard.nodes.cli.venvs import build_venv
from switchboard.nodes.dataflow.sources import is_built_in, nodes_for
from switchboard.nodes.dataflow.terminal import tell
from switchboard.nodes.dataflow.wiring import FILE


@command("agents/weather.py --with requests")
@click.argument(
    "names",
    type=options.PATH,
    nargs=-1,
    required=True,
    metavar="FILE...",
    help=".py, .yaml, a folder, or a name: claude, rss...",
)
@click.option(
    "--id", default="", metavar="ID", help="the node's id; a second id for the same file makes a replica"
)
@click.option(
    "--with",
    "packages",
    multiple=True,
    metavar="PACKAGE",
    help="a package to install in the agent's own venv",
)
@click.option("--requirements", type=options.PATH, metavar="FILE", help="packages for its own venv")
@click.option("--machine", metavar="ID:DIR", help="the dora daemon that runs it, and its folder there")
def add(
    names: tuple[str, ...], id: str, packages: tuple[str, ...], requirements: str | None, machine: str | None
) -> None:
    project = project_dir()
    files = [file for name in names for file in _files(name)]
    if id and len(files) > 1:
        raise InputError("--id names one agent, but there are several files.")
    to_install = [*packages, "-r", requirements] if requirements else list(packages)
    with editing(project) as (dataflow, changes):
        for file in files:
            node_id = nodes_for(file, project, id)[0]["id"]
            keys = _venv_keys(node_id, to_install) | _machine_keys(machine)
            nodes = nodes_for(file, project, node_id, **keys)
            if dataflow.nodes.get(node_id, {}).get("args") == nodes[0]["args"]:
                if not keys:
                    changes.append(f"'{node_id}' is already in {FILE}.")
                    continue
                remove_agent(dataflow, node_id)
            for node in nodes:
                dataflow.add(node)
            if to_install and not machine:
                build_venv(project / STATE / "venvs" / node_id, to_install)
            changes.append(f"Added '{node_id}'.")


def _files(name: str) -> list[Path]:
    path = Path(name)
    if is_built_in(name):
        return [path]
    if not path.exists():
        ready = {file.stem: file for file in READY_MADE.glob("*.yaml")}
        if name not in ready:
            nearby = [str(file) for folder in (path.parent, agents_folder()) for file in folder.glob("*.*")]
            raise InputError(f"There is no file {name}. {did_you_mean(name, [*ready, *nearby])}")
        path = agents_folder() / ready[name].name  # a copy, which the user can edit and commit
        create_file(path, read_text(ready[name]))
    if not (files := agent_files(path)):
        raise InputError(f"{name} holds no YAML agent. Name a Python agent by its file.")
    for file in files:
        if file.suffix != ".py" and not is_agent_file(file):
            raise InputError(f"{file} is no agent's file. For a pipeline, use `switchboard run {file}`.")
        try:
            if file.suffix.lower() in (".yaml", ".yml"):
                AgentFile.load(file)
        except InputError as error:
            tell(f"This agent will be unavailable until its file is mended: {error}")
    return files


def _venv_keys(id: str, packages: list[str]) -> dict[str, Any]:
    if not packages:
        return {}
    folder = f"{STATE}/venvs/{id}"
    packages = [_from_project(word) for word in packages]
    words = [f'"{word}"' if " " in word else word for word in packages]  # dora reads no other quotes
    return {
        "build": " ".join(["switchboard", "venv", folder, *words]),
        "path": f"{folder}/bin/switchboard-node",
    }


def _from_project(word: str) -> str:
    """A build runs in the project, but the caller named a wheel or a file from their own folder."""
    path = word.partition("[")[0]  # before any extras
    is_path = os.path.isfile(path) or (os.path.isdir(path) and ("/" in path or path.startswith(".")))
    if not is_path or os.path.isabs(path) or project_dir().samefile("."):
        return word
    return os.path.join(".", os.path.relpath(path, project_dir())) + word.removeprefix(path)


def _machine_keys(machine: str | None) -> dict[str, Any]:
    if not machine:
        return {}
    daemon, _, folder = machine.partition(":")
    if not (daemon and os.path.isabs(folder)):
        raise InputError("--machine takes a daemon's id and an absolute folder there, as in gpu:/srv/team.")
    return {"deploy": {"machine": daemon, "working_dir": folder}}
