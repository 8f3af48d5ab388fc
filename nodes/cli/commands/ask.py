"""Have a model carry out a request."""

from typing import Any

from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.submit import request_text, start


@command('"Read notes.txt and summarize it"')
@options.request
@options.starting
@options.follows
def ask(request: tuple[str, ...], follows: str | None, **starting: Any) -> int:
    return start({"query": request_text(request), "continue": follows}, **starting)
