"""Hold a conversation, in which each request follows the one before."""

import sys
from collections.abc import Iterator
from typing import Any

from switchboard.common.errors import InputError
from switchboard.nodes.caller.bodies import checked_request
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import interactive
from switchboard.nodes.cli.follow import follow
from switchboard.nodes.cli.submit import run_settings, submit
from switchboard.nodes.dataflow.launcher import attached
from switchboard.nodes.dataflow.terminal import note, tell


@command("--allow write")
@options.starting
@options.follows
def chat(follows: str | None, as_json: bool, **starting: Any) -> int:
    settings = run_settings(**starting)
    with attached() as api:
        for line in filter(str.strip, _lines()):
            if line.strip() == "/new":
                follows = None
                note("A new conversation begins.")
                continue
            try:
                run = submit(api, {"query": checked_request(line), "continue": follows} | settings)
            except InputError as error:
                if not interactive() or error.status == 404:  # no later line could follow that run either
                    raise
                tell(f"error: {error}")
                continue
            follows = run["id"]
            exit_code = follow(api, run, 0, as_json)
            if exit_code and not interactive():  # the next line was written for a request that succeeded
                return exit_code
    return 0


def _lines() -> Iterator[str]:
    if interactive():
        from switchboard.nodes.cli.line_editor import typed_lines

        return typed_lines()
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape")  # type: ignore[union-attr]
    return (line.strip() for line in sys.stdin)
