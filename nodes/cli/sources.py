"""Turns the file of an agent into its node in the dataflow."""

import ast
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.text import read_text
from common.yamlfile import parse_yaml
from nodes.cli.wiring import Node, agent_node


def node_for(file: Path, project: Path, id: str = "", **options: Any) -> Node:
    file = file.absolute()
    name = str(file.relative_to(project) if file.is_relative_to(project) else file)
    if file.suffix == ".py":
        return agent_node(id or _python_id(file), name, **options)
    return agent_node(
        id or parse_yaml(read_text(file), name).data.get("name") or file.stem, "yaml", name, **options
    )


def _python_id(file: Path) -> str:
    """The id in `Agent("id", ...)`, or in a plain agent's "register_id", read without running the file."""
    try:
        tree = ast.parse(read_text(file))
    except SyntaxError as error:
        raise InputError(f"{file.name}:{error.lineno}: {error.msg}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "Agent":
            for value in [*node.args[:1], *(word.value for word in node.keywords if word.arg == "id")]:
                if isinstance(value, ast.Constant):
                    return str(value.value)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            kind, _, id = node.value.partition("_")
            if kind == "register" and id.isidentifier():
                return id
    return file.stem
