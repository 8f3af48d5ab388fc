"""Turns what a caller gave, and where they stand, into the body that starts a run."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.paths import current_umask
from switchboard.common.secrets.known import without_ours
from switchboard.common.text import read_text, well_formed
from switchboard.nodes.dataflow.terminal import tell


def checked_request(text: str) -> str:
    if not text.strip():
        raise InputError("The request is empty.")
    if re.search("[\udc80-\udcff]", text):  # Python's stand-ins for bytes that it could not decode
        raise InputError("The request is not UTF-8 text.")
    return text


def pipeline_file(name: str) -> dict[str, Any]:
    file = Path(name)
    if not file.exists():
        nearby = [str(each) for each in sorted(file.parent.glob("*.y*ml")) if each.name != "dataflow.yml"]
        raise InputError(f"Cannot read {file}: there is no such file. {did_you_mean(str(file), nearby)}")
    return {"source": read_text(file), "file": name, "folder": str(file.resolve().parent)}


def allowed(lists: Iterable[str]) -> list[str]:
    return [word.strip() for words in lists for word in words.split(",") if word.strip()]


def surroundings(workspace: str | None) -> dict[str, Any]:
    """What a run takes over from a caller on the dataflow's machine."""
    return {"workspace": workspace_folder(workspace), "environment": _environment(), "umask": current_umask()}


def workspace_folder(given: str | None) -> str:
    if given == "":
        raise InputError("The workspace is empty. Write . for the current folder.")
    folder = os.path.abspath(given or ".")
    if not os.path.isdir(folder):
        raise InputError(f"The workspace {folder} is not a folder.")
    return folder


def _environment() -> dict[str, str]:
    variables = os.environ.copy()
    names = [name for name, value in variables.items() if name + value != well_formed(name + value)]
    for name in names:
        tell(f"The variable {well_formed(name)} is not UTF-8 text, so commands do not get it.")
    return {name: value for name, value in without_ours(variables).items() if name not in names}
