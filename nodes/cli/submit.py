"""Turns what the caller gave, and where they stand, into a run."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from switchboard.common import limits
from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.paths import current_umask
from switchboard.common.secrets.known import without_ours
from switchboard.common.text import read_text, well_formed
from switchboard.nodes.cli.follow import follow
from switchboard.nodes.dataflow.api import Api, route
from switchboard.nodes.dataflow.launcher import attached
from switchboard.nodes.dataflow.terminal import note, tell

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView


def start(work: dict[str, Any], *, as_json: bool, **starting: Any) -> int:
    """Starts a request or a pipeline, and follows it. The keywords are those of `options.starting`."""
    body = work | run_settings(**starting)
    with attached() as api:
        return follow(api, submit(api, body), 0, as_json)


def run_settings(*, allow: Sequence[str], workspace: str | None, **as_given: Any) -> dict[str, Any]:
    return as_given | {
        "allow": [word.strip() for words in allow for word in words.split(",") if word.strip()],
        "workspace": workspace_folder(workspace),
        "environment": _environment(),
        "umask": current_umask(),
    }


def submit(api: Api, body: dict[str, Any]) -> "RunView":
    started: RunView = api.post(route("runs"), **body)
    note(f"Run {started['id']}")
    return started


def request_text(words: tuple[str, ...]) -> str:
    return checked_request(sys.stdin.read(limits.QUERY_CHARS + 1) if words == ("-",) else " ".join(words))


def checked_request(text: str) -> str:
    if not text.strip():
        raise InputError("The request is empty.")
    if re.search("[\udc80-\udcff]", text):  # Python's stand-ins for bytes that it could not decode
        raise InputError("The request is not UTF-8 text.")
    return text


def workspace_folder(given: str | None) -> str:
    if given == "":
        raise InputError("--workspace is empty. Write . for the current folder.")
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
