"""The commands that set up a project and change its agents."""

import fcntl
import os
import site
import subprocess
import sys
import sysconfig
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from string import Template
from typing import Any

from switchboard.common.config.agent_file import READY_MADE, AgentFile, agent_files, is_agent_file
from switchboard.common.errors import InputError, SwitchboardError, did_you_mean
from switchboard.common.locks import PAUSE
from switchboard.common.paths import STATE, project_dir, state_dir
from switchboard.common.terminal import put, tell
from switchboard.common.text import read_text
from switchboard.nodes.cli.commands.lifecycle import tell_unavailable
from switchboard.nodes.dataflow.api import Api, check_journal, route
from switchboard.nodes.dataflow.launcher import Launcher
from switchboard.nodes.dataflow.sources import is_built_in, nodes_for
from switchboard.nodes.dataflow.waits import announced
from switchboard.nodes.dataflow.wiring import FILE, Dataflow, agent_node, bundled_file

_SCAFFOLD = Path(__file__).with_name("scaffold")
_NODE_SCRIPT = """#!/bin/sh
exec "$(dirname "$0")/python" -P -c 'from switchboard.common.sdk.launch import main; main()' "$@"
"""


def init(args: Namespace) -> None:
    for source in (bundled_file(), _SCAFFOLD / "config.toml", _SCAFFOLD / "hello.yaml"):
        target = Path(args.folder, source.name)
        put(f"{'Wrote' if _create(target, read_text(source)) else 'Kept'} {target}")
    tell("Next: `switchboard run hello.yaml`, or `switchboard up` for the workbench.")


def new(args: Namespace) -> None:
    agent_node(args.name)  # checks the name
    if args.name in Dataflow.of(project_dir()).nodes:
        raise InputError(f"The dataflow already has a node '{args.name}'. Choose another name.")
    suffix = "yaml" if args.yaml else "py"
    target = Path("agents", f"{args.name}.{suffix}")
    if not _create(target, Template(read_text(_SCAFFOLD / f"agent.{suffix}.in")).substitute(name=args.name)):
        raise InputError(f"{target} already exists.")
    put(f"Wrote {target}")
    tell(f"Edit it, then: switchboard add {target}")


def add(args: Namespace) -> None:
    project = project_dir()
    files = [file for name in args.files for file in _files(name)]
    if args.id and len(files) > 1:
        raise InputError("--id names one agent, but there are several files.")
    with _editing(project) as (dataflow, changes):
        for file in files:
            id = nodes_for(file, project, args.id)[0]["id"]
            nodes = nodes_for(file, project, id, **_options(args, id))
            if dataflow.nodes.get(id, {}).get("args") == nodes[0]["args"]:
                if not _options(args, id):
                    changes.append(f"'{id}' is already in {FILE}.")
                    continue
                _remove(dataflow, id)
            for node in nodes:
                dataflow.add(node)
            if "build" in nodes[0] and not args.machine:
                _build(project / STATE / "venvs" / id, _packages(args))
            changes.append(f"Added '{id}'.")


def remove(args: Namespace) -> None:
    with _editing(project_dir()) as (dataflow, changes):
        for id in args.ids:
            if id == "client":
                raise InputError("The client cannot be removed: every command talks to it.")
            _remove(dataflow, id)
            changes.append(f"Removed '{id}'.")


def venv(args: Namespace) -> None:
    _build(Path(args.folder), args.packages)


def _create(path: Path, text: str) -> bool:
    if path.exists():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return True


def _files(name: str) -> list[Path]:
    path = Path(name)
    if is_built_in(name):
        return [path]
    if not path.exists():
        ready = {file.stem: file for file in READY_MADE.glob("*.yaml")}
        if name not in ready:
            nearby = [str(file) for folder in (path.parent, Path("agents")) for file in folder.glob("*.*")]
            raise InputError(f"There is no file {name}. {did_you_mean(name, [*ready, *nearby])}")
        path = Path("agents", ready[name].name)  # a copy, which the user can edit and commit
        _create(path, read_text(ready[name]))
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


def _packages(args: Namespace) -> list[str]:
    return [*args.packages, *(["-r", args.requirements] if args.requirements else [])]


def _options(args: Namespace, id: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if packages := _packages(args):
        folder = f"{STATE}/venvs/{id}"
        words = [f'"{word}"' if " " in word else word for word in packages]  # dora reads no other quotes
        options["build"] = " ".join(["switchboard", "venv", folder, *words])
        options["path"] = f"{folder}/bin/switchboard-node"
    if args.machine:
        machine, _, folder = args.machine.partition(":")
        if not (machine and os.path.isabs(folder)):
            raise InputError(
                "--machine takes a daemon's id and an absolute folder there, as in gpu:/srv/team."
            )
        options["deploy"] = {"machine": machine, "working_dir": folder}
    return options


def _remove(dataflow: Dataflow, id: str) -> None:
    if "yaml-node" in str(dataflow.nodes.get(f"{id}-node", {}).get("args")):
        dataflow.remove(f"{id}-node")
    dataflow.remove(id)


def _build(folder: Path, packages: list[str]) -> None:
    """The agent's own packages come first, and Switchboard's, with the SDK, after them."""
    from uv import find_uv_bin

    python = folder / "bin" / "python"
    state_dir()
    steps = [] if python.exists() else [["venv", "--no-project", "--python", sys.executable, str(folder)]]
    for step in [*steps, *([["pip", "install", "--python", str(python), *packages]] if packages else [])]:
        with announced(f"Installing {' '.join(packages)} in {folder}."):
            failed = subprocess.call([find_uv_bin(), "--quiet", *step])
        if failed:
            raise SwitchboardError(f"Could not install {' '.join(packages)} in {folder}.")
    link = "".join(f"import site; site.addsitedir({path!a})\n" for path in site.getsitepackages())
    Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}), "switchboard.pth").write_text(link)
    python.with_name("switchboard-node").write_text(_NODE_SCRIPT)
    python.with_name("switchboard-node").chmod(0o755)


def _drain(api: Api) -> None:
    """Each step's timeout bounds this, unless the journal cannot be written."""
    told = ""
    while (status := api.get(route("status")))["in_flight"]:
        check_journal(status)
        notice = status["error"] or f"Waiting for running steps to end ({status['in_flight']})."
        if notice != told:
            tell(notice)
        told = notice
        time.sleep(0.1)


@contextmanager
def _editing(project: Path) -> Iterator[tuple[Dataflow, list[str]]]:
    """Saves the edit and, once running steps have ended, restarts the dataflow, which resumes its runs.

    The lines that describe the edit are printed only once it is saved.
    """
    launcher = Launcher(project)
    with launcher.lease("edit.lock", fcntl.LOCK_EX):
        dataflow = Dataflow.of(project)
        changes: list[str] = []
        yield dataflow, changes
        dataflow.anchor(project)
        dataflow.save(project)
        put("\n".join(changes))
        if not launcher.running():
            return
        launcher.wait_ready()
        api = launcher.api
        if (before := api.get(route("status")))["temporary"]:
            return tell("The change applies from the next command that starts a dataflow.")
        dataflow.check()
        known = [agent for agent in before["agents"] if agent["error"]]
        try:
            with launcher.lease(PAUSE, fcntl.LOCK_EX):
                _drain(api)
                launcher.restart(build=any("build" in node for node in dataflow.nodes.values()))
                if before["paused"]:  # a user's pause would end with the old nodes
                    api.post(route("pause"))
        except KeyboardInterrupt:
            tell(f"{FILE} is saved, and applies from the dataflow's next start.")
            raise
        tell_unavailable([agent for agent in api.get(route("status"))["agents"] if agent not in known])
        tell("The change is live.")
