"""Finds the project that a command means. Nodes never search: they are told theirs, or start in it."""

import os
import re
import stat
from pathlib import Path
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.paths import STATE
from switchboard.common.text import read_text


def enter_project() -> None:
    """Makes `project_dir` the nearest project, unless the user has named one. The current folder stays."""
    os.environ["SWITCHBOARD_PROJECT"] = str(nearest_project())


def nearest_project() -> Path:
    if not (named := os.environ.get("SWITCHBOARD_PROJECT")):
        return find_project(Path.cwd())
    if not os.path.isdir(named):
        raise InputError(f"SWITCHBOARD_PROJECT names {named}, which is not a folder.")
    return Path(named)


def find_project(start: Path) -> Path:
    """The nearest project at or above a folder, or else the folder itself."""
    if _is_project(start):
        return start
    for parent in start.parents:
        if not _may_adopt(parent):
            break
        if _is_project(parent):
            return parent
    return start


def _may_adopt(parent: Path) -> bool:
    """A project's files run code, so they must be the user's own.

    One command in the home folder leaves a marker there, which must not claim all that is below it.
    """
    facts = parent.stat()
    is_own = facts.st_uid == os.geteuid() and not facts.st_mode & stat.S_IWOTH
    home = Path(os.path.realpath(os.path.expanduser("~")))
    return is_own and not home.is_relative_to(parent)


def _is_project(folder: Path) -> bool:
    if (folder / STATE).is_dir():
        return True
    import tomllib  # a project in use has its state folder, and need not wait for this

    dataflow, config = folder / "dataflow.yml", folder / "config.toml"
    try:
        if dataflow.is_file() and _is_our_dataflow(read_text(dataflow)):
            return True
        return config.is_file() and _is_our_config(tomllib.loads(read_text(config)))
    except (InputError, tomllib.TOMLDecodeError):
        return True  # the command then names the mistake, and does not go on without the user's settings


def _is_our_dataflow(text: str) -> bool:
    """Any dora project has a dataflow.yml. Ours is known by its router, even with a mistake elsewhere."""
    return re.search(r"""\bid["']?\s*:\s*["']?router(?![\w-])""", text) is not None


def _is_our_config(config: dict[str, Any]) -> bool:
    """Hugo, Cargo and others use the name too. Ours has only sections, named after nodes or nearly so."""
    from difflib import get_close_matches

    from switchboard.nodes.dataflow.wiring import Dataflow, bundled_file

    known = {"llm", "web", *Dataflow(read_text(bundled_file())).nodes}
    return all(
        isinstance(value, dict | list) and get_close_matches(name.lower(), known, cutoff=0.75)
        for name, value in config.items()
    )
