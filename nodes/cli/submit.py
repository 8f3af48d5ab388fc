"""Turns what the caller gave, and where they stand, into a run."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from switchboard.common import limits
from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.paths import current_umask
from switchboard.common.secrets.known import without_ours
from switchboard.common.text import read_text, well_formed
from switchboard.nodes.cli.follow import follow
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached
from switchboard.nodes.dataflow.terminal import note, tell


def start(
    work: dict[str, Any],
    *,
    allow: Sequence[str],
    mode: str | None,
    max_rounds: int | None,
    workspace: str | None,
    as_json: bool,
) -> int:
    """Starts a request or a pipeline, and follows it. The keywords are those of `options.starting`."""
    body = work | {
        "allow": [word.strip() for words in allow for word in words.split(",") if word.strip()],
        "mode": mode,
        "max_rounds": max_rounds,
        "workspace": workspace_folder(workspace),
        "environment": _environment(),
        "umask": current_umask(),
    }
    with attached() as api:
        started = api.post(route("runs"), **body)
        note(f"Run {started['id']}")
        return follow(api, started, 0, as_json)


def request_text(words: tuple[str, ...]) -> str:
    text = sys.stdin.read(limits.QUERY_CHARS + 1) if words == ("-",) else " ".join(words)
    if not text.strip():
        raise InputError("The request is empty.")
    if re.search("[\udc80-\udcff]", text):  # Python's stand-ins for bytes that it could not decode
        raise InputError("The request is not UTF-8 text.")
    return text


def workspace_folder(given: str | None) -> str:
    folder = os.path.abspath(given or ".")
    if not os.path.isdir(folder):
        raise InputError(f"The workspace {folder} is not a folder.")
    return folder


def pipeline_body(name: str, pairs: Sequence[str]) -> dict[str, Any]:
    file = Path(name)
    if not file.exists():
        nearby = [str(each) for each in sorted(file.parent.glob("*.y*ml")) if each.name != "dataflow.yml"]
        raise InputError(f"Cannot read {file}: there is no such file. {did_you_mean(str(file), nearby)}")
    return {"source": read_text(file), "file": name, "params": parameters(pairs)}


def parameters(pairs: Sequence[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair[1:]:
            raise InputError(f"--set takes NAME=VALUE, not '{pair}'.")
    return dict(pair.split("=", 1) for pair in pairs)


def _environment() -> dict[str, str]:
    names = [name for name, value in os.environ.items() if name + value != well_formed(name + value)]
    for name in names:
        tell(f"The variable {well_formed(name)} is not UTF-8 text, so commands do not get it.")
    return {name: value for name, value in without_ours(os.environ).items() if name not in names}
