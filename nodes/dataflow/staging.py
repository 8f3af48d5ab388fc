"""The copy of the dataflow that dora runs.

dora writes `out/` beside the file, and starts nodes there. So the copy lives in the state folder, and each
of its commands first changes to the project's.
"""

import os
import re
import shlex
import shutil
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import yaml

from switchboard.common.errors import InputError
from switchboard.common.paths import state_dir
from switchboard.common.process.running_nodes import SEAT
from switchboard.common.sdk.launch import is_self_contained
from switchboard.nodes.dataflow import forks
from switchboard.nodes.dataflow.log import NOTICE
from switchboard.nodes.dataflow.wiring import FILE, Dataflow, Node, agent_node

_SECONDS = {"restart_delay", "max_restart_delay", "restart_window", "health_check_timeout", "startup_timeout"}
_ENTER = "in-project.sh"
_GREETING = re.compile(r"router/init|[^/]+/register_.+")


def stage(project: Path, broken: dict[str, str], hung: Container[str], seat: str) -> Path:
    """`broken` says why each of its nodes cannot start, and `seat` is the script that stands for a fork.

    An agent gives way to a stand-in. A node that `hung` and feeds no other is left out.
    """
    dataflow = Dataflow.of(project)
    dataflow.check()
    if "client" not in dataflow.nodes:
        raise InputError(f"{FILE} has no `client` node for commands to talk to. Start it with `dora run`.")
    if dataflow.machines():
        raise InputError(f"{FILE} spans several machines. Start it with `dora start {FILE}`.")
    in_place = not all("path" in node or "hub" in node for node in dataflow.nodes.values())
    for id, error in broken.items():
        if id in hung and not (in_place or dataflow.outputs(id)):
            print(f"{NOTICE}The node '{id}' is left out. {error}", flush=True)
            del dataflow.nodes[id]
            continue
        if in_place or id not in dataflow.agents():
            raise InputError(f"The node '{id}' cannot start. {error}")
        wiring = {key: dataflow.nodes[id][key] for key in ("inputs", "outputs")}
        dataflow.nodes[id] = agent_node(id, "--unavailable", error) | wiring
    if in_place:
        (project / "out").mkdir(0o700, exist_ok=True)  # dora's logs, under the id that admits a node
        return project / FILE  # dora finds modules and operators beside the file
    folder = state_dir(project) / "dora"
    shutil.rmtree(folder / "out", ignore_errors=True)
    folder.mkdir(exist_ok=True)
    (folder / _ENTER).write_text('cd -- "$SWITCHBOARD_PROJECT" && exec "$@"\n')
    (folder / SEAT).write_text(seat)
    staged = dataflow.document.data | {"nodes": [_moved(node, project) for node in dataflow.nodes.values()]}
    (folder / FILE).write_text(yaml.safe_dump(staged, sort_keys=False), encoding="utf-8")
    return folder / FILE


def _moved(node: Node, project: Path) -> Node:
    node = {key: value for key, value in node.items() if key != "deploy"}  # `dora run` refuses it
    for key in node.keys() & _SECONDS:  # our reader leaves a number such as 0.50 as text
        with suppress(ValueError, TypeError):
            node[key] = float(node[key])
    if inputs := node.get("inputs"):
        node["inputs"] = {name: _through_daemon(input) for name, input in inputs.items()}
    path = os.path.expandvars(str(node.get("path", "")))
    if node.keys() & {"git", "hub"} or path in ("dynamic", "shell") or "://" in path:
        return node
    program = [str(project / path) if "/" in path or (project / path).is_file() else path]
    command = shlex.join(["python", "-u", *program] if path.endswith(".py") else program)
    is_built_in = program == ["switchboard-node"] and is_self_contained(node.get("args"))
    # A node's own `env` or `build` may change what Python would import.
    script = SEAT if forks.IS_POSSIBLE and is_built_in and not node.keys() & {"env", "build"} else _ENTER
    moved = node | {"path": "/bin/sh", "args": f"{script} {command} {node.get('args') or ''}"}
    if lines := [line for line in str(node.get("build") or "").splitlines() if line.strip()]:
        moved["build"] = "\n".join(f"/bin/sh {_ENTER} {line}" for line in lines)
    return moved


def _through_daemon(input: object) -> object:
    """Or its sender would first try zenoh, which is closed, for half a second."""
    if isinstance(input, str) and _GREETING.fullmatch(input):
        return {"source": input, "queue_policy": "backpressure"}
    return input
