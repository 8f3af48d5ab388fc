"""Reads requests at a terminal. The journal is their history, so `prune` forgets them too."""

import sys
from collections.abc import Iterator
from contextlib import closing

from prompt_toolkit import PromptSession
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.output import create_output

from switchboard.common.paths import project_dir
from switchboard.nodes.dataflow.terminal import note
from switchboard.router.journal.reader import History

_REMEMBERED = 500


def typed_lines() -> Iterator[str]:
    """Ctrl-C clears the line, and Ctrl-D ends."""
    with closing(History(project_dir())) as journal:
        history = InMemoryHistory(journal.requests(_REMEMBERED)[::-1])
    editor: PromptSession[str] = PromptSession("> ", history=history, output=create_output(sys.stderr))
    note("Type a request. /new starts afresh, and Ctrl-D leaves.")
    while True:
        try:
            yield editor.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
