"""Turns a command's arguments into a run."""

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.nodes.caller.bodies import allowed, checked_request, pipeline_file, surroundings
from switchboard.nodes.cli.follow import follow
from switchboard.nodes.dataflow.api import Api, route
from switchboard.nodes.dataflow.launcher import attached
from switchboard.nodes.dataflow.terminal import note

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView


def start(work: dict[str, Any], *, as_json: bool, **starting: Any) -> int:
    """Starts a request or a pipeline, and follows it. The keywords are those of `options.starting`."""
    body = work | run_settings(**starting)
    with attached() as api:
        return follow(api, submit(api, body), 0, as_json)


def run_settings(*, allow: Sequence[str], workspace: str | None, **as_given: Any) -> dict[str, Any]:
    return as_given | surroundings(workspace) | {"allow": allowed(allow)}


def submit(api: Api, body: dict[str, Any]) -> "RunView":
    started: RunView = api.post(route("runs"), **body)
    note(f"Run {started['id']}")
    return started


def request_text(words: tuple[str, ...]) -> str:
    return checked_request(sys.stdin.read(limits.QUERY_CHARS + 1) if words == ("-",) else " ".join(words))


def pipeline_body(name: str, pairs: Sequence[str]) -> dict[str, Any]:
    return pipeline_file(name) | {"params": parameters(pairs)}


def edited_input(text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except ValueError as error:
        raise InputError(f"--input must be a JSON object: {error}.") from None


def parameters(pairs: Sequence[str], usage: str = "--set takes NAME=VALUE") -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair[1:]:
            raise InputError(f"{usage}, not '{pair}'.")
    return dict(pair.split("=", 1) for pair in pairs)
