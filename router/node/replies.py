"""What the router says to clients: answers to their commands, and the broadcast of every event."""

import asyncio
from collections.abc import Container

from pydantic_core import from_json, to_json

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.link import Link
from switchboard.common.protocol.commands import Reply
from switchboard.common.secrets.markers import holds_secret, redact_value
from switchboard.router.journal.views import run_view
from switchboard.router.run.state import Run

_GATHER_SECONDS = 0.025
_RUN_CHARS = limits.MESSAGE_BYTES // 4  # a larger run is left for the client to read from the journal


class Replies:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._ready: list[str] = []
        self._promised: list[tuple[str, str]] = []  # id and row of those that wait for the next commit
        self._watchers: dict[str, list[str]] = {}  # by run, the commands to answer when it ends or waits
        self._events: list[str] = []
        self._gathering = False

    def say(self, reply: Reply, names: Container[str] = ()) -> None:
        """An answer that reports no change. `names` are ids, which stay even if they look like a secret."""
        self._ready.append(_row(reply, names))

    def promise(self, reply: Reply, names: Container[str] = ()) -> None:
        """An answer that is true only once the journal has committed."""
        self._promised.append((reply.id, _row(reply, names)))

    def refuse(self, command: str, error: InputError) -> None:
        self.say(Reply(id=command, status=error.status, error=str(error), line=error.line, param=error.param))

    def show(self, command: str, run: Run) -> None:
        view = None if _text_chars(run.answer) > _RUN_CHARS else run_view(run)
        self.promise(Reply(id=command, run=run.id, result=view), run.names)

    def watch(self, command: str, run: Run) -> None:
        self._watchers.setdefault(run.id, []).append(command)

    def announce(self, run: Run) -> None:
        """The run has ended or waits."""
        if run.id not in self._watchers:  # its client follows the events
            self.send_events()
        for command in self._watchers.pop(run.id, ()):
            self.show(command, run)

    def break_promises(self, error: InputError) -> None:
        """For when the commit that they wait for will never come."""
        watching = [command for commands in self._watchers.values() for command in commands]
        for command in [*(command for command, _ in self._promised), *watching]:
            self.refuse(command, error)
        self._promised, self._watchers = [], {}

    def broadcast(self, rows: list[str]) -> None:
        self._events += rows
        if rows and not self._gathering:
            self._gathering = True
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._send_gathered)

    def send(self, committed: bool) -> None:
        rows, self._ready = self._ready, []
        if committed:
            rows += [row for _, row in self._promised]
            self._promised = []
        if "reply" in self._link.outputs:
            self._link.send("reply", rows)

    def send_events(self) -> None:
        rows, self._events = self._events, []
        self._link.send("workflow_status", rows)

    def _send_gathered(self) -> None:
        self._gathering = False
        self.send_events()


def _row(reply: Reply, names: Container[str]) -> str:
    row = reply.row()
    if reply.run and len(row) > _RUN_CHARS:
        return Reply(id=reply.id, run=reply.run).row()
    if holds_secret(row):
        return to_json(redact_value(from_json(row), names) | {"id": reply.id, "run": reply.run}).decode()
    return row


def _text_chars(answer: object) -> int:
    """Of a text, or of the texts that an object has, such as a command's output. It needs no copy."""
    values = answer.values() if isinstance(answer, dict) else [answer]
    return sum(len(value) for value in values if isinstance(value, str))
