"""Turns the file of an agent into its node in the dataflow."""

import ast
import os
import shlex
from pathlib import Path
from typing import Any

from switchboard.common.config.agent_file import agent_name, extra_wiring
from switchboard.common.errors import InputError
from switchboard.common.text import read_text
from switchboard.nodes.dataflow.wiring import RESTART, Dataflow, Node, agent_node, bundled_file


def is_built_in(name: str) -> bool:
    return name in Dataflow(read_text(bundled_file())).agents()


def nodes_for(file: Path, project: Path, id: str = "", **options: Any) -> list[Node]:
    """The agent's node, and then any that it needs beside it. `options` are further keys of dora's."""
    if is_built_in(str(file)):
        return [agent_node(id or str(file), str(file), **options)]
    file = Path(os.path.abspath(file))
    name = str(file.relative_to(project) if file.is_relative_to(project) else file)
    if file.suffix == ".py":
        return [agent_node(id or _python_id(file), name, **options)]
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{name} is not an agent's file: those end in .py, .yaml or .yml.")
    node, extra = agent_node(id or agent_name(file), "yaml", name, **options), extra_wiring(file)
    node["inputs"] |= extra.inputs
    node["outputs"] += extra.outputs
    if not extra.node:
        return [node]
    return [node, {"id": "", "path": "", "args": shlex.join(["yaml-node", name])} | RESTART | extra.node]


def _python_id(file: Path) -> str:
    """The id in `Agent("id", ...)`, or in a plain agent's "register_id", read without running the file."""
    try:
        tree = ast.parse(read_text(file))
    except SyntaxError as error:
        raise InputError(f"{file.name}:{error.lineno}: {error.msg}.") from None
    names = {ast.unparse(line.targets[0]): line.value for line in tree.body if isinstance(line, ast.Assign)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "Agent":
            for value in [*node.args[:1], *(word.value for word in node.keywords if word.arg == "id")]:
                if isinstance(literal := names.get(ast.unparse(value), value), ast.Constant):
                    return str(literal.value)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            kind, _, id = node.value.partition("_")
            if kind == "register" and id.isidentifier():
                return id
    return file.stem
