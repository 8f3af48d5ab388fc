"""The agent in a file."""

import importlib.util
import os
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.sdk.agent import Agent


def python_file(file: str | os.PathLike[str]) -> Path:
    path = Path(os.path.abspath(file))
    if not path.is_file():
        raise InputError(f"There is no file {os.fspath(file)}.")
    if path.suffix != ".py":
        raise InputError(f"{path.name} is not a Python agent's file. Run any other agent in a pipeline.")
    return path


def import_agent(file: str | os.PathLike[str]) -> Agent:
    """Afresh, and under a name of its own, since the file may be called `my-agent.py` or `calendar.py`."""
    path = python_file(file)
    spec = importlib.util.spec_from_file_location(f"agent_{uuid.uuid4().hex[:8]}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec.loader.exec_module(module)
    return agent_among(vars(module), path)


def agent_among(names: Mapping[str, Any], path: Path) -> Agent:
    found = {name: value for name, value in names.items() if isinstance(value, Agent)}
    if "agent" in found:
        return found["agent"]
    if len(set(found.values())) != 1:
        has = f"several agents: {', '.join(found)}" if found else "no `Agent` at its top level"
        raise InputError(f"{path.name} has {has}. Name the one that is meant `agent`.")
    return next(iter(found.values()))
