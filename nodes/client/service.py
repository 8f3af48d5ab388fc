"""The operations behind HTTP, MCP and schedules: commands go to the router, and reads to the journal."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import msgspec
from pydantic_core import from_json, to_json, to_jsonable_python

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.link import Link, Outbox
from switchboard.common.paths import state_dir
from switchboard.common.protocol.commands import Body, StartBody, digest
from switchboard.common.protocol.messages import Author, WorkflowLog
from switchboard.common.protocol.views import DryRunView, RunView
from switchboard.common.secrets.markers import check_not_lost
from switchboard.common.text import check_nesting
from switchboard.router.journal.damage import Damaged
from switchboard.router.journal.reader import History

RUN_EVENTS = ("accepted", "waiting", "paused", "approved", "rejected", "replied", "reopened", "finished")
_PATIENCE_SECONDS = 45
_HASHING_SECONDS = 3600
_POLL_SECONDS = 1  # in case a broadcast was lost with the router


class RawReply(msgspec.Struct):
    """A `Reply` whose result is left as JSON, since most results are only passed on."""

    id: str
    status: int = 200
    error: str | None = None
    line: int | None = None
    param: str | None = None
    run: str | None = None
    result: msgspec.Raw = msgspec.Raw(b"null")


read_reply = msgspec.json.Decoder(RawReply).decode
as_json = msgspec.json.Encoder(enc_hook=to_jsonable_python).encode  # faster than pydantic on long texts


class _Unanswered(NamedTuple):
    row: str
    waiters: set[asyncio.Future[Any]]


class Service:
    def __init__(self, link: Link, project: Path) -> None:
        self.link = link
        self.project = project
        self.history = History(project)
        self.loop = asyncio.get_running_loop()
        output = next((name for name in link.outputs if name.startswith("query")), "query")
        self.unanswered: dict[str, _Unanswered] = {}
        self.outbox = Outbox(partial(link.send, output))
        self.schedules: list[dict[str, Any]] = []  # kept current by schedules.py
        self.news: set[asyncio.Future[Any]] = set()

    async def listen(self) -> None:
        """Until the dataflow stops."""
        while True:
            for event in await self.link.receive(unread="workflow_status"):
                if event.type == "STOP":
                    return
                if event.id == "reply":
                    for row in event.rows:
                        self._on_reply(row)
                else:
                    for waiter in self.news:
                        _wake(waiter, None)

    async def start(
        self, body: StartBody, wait: float = 0, author: Author = "person", id: str = ""
    ) -> RunView:
        """`id` is a caller's key: the same one starts a run only once."""
        return await self.act("start", body, wait, id, author=author)

    async def run(self, id: str, wait: float = 0) -> RunView:
        id = self.history.find(id)
        if wait and self.history.status(id) == "running":
            return await self.act("watch", None, wait, run=id)
        return self.history.run(id)

    def exact_answer(self, id: str) -> Path | bytes:
        """The file that has the answer's bytes, or else the answer as JSON."""
        run = self.history.exact(id)
        if (flaw := run.inexact) is None:
            return _exact_json(run.answer)
        logs = state_dir(self.project) / "runs"
        file = (logs / flaw.file).resolve()
        if not (file.is_relative_to(logs.resolve()) and file.is_file()):
            raise InputError(
                f"The run succeeded, but its answer cannot be given exactly: {flaw.why}. "
                "Have the command write it to a file.",
                status=409,
            )
        return file

    def exact_results(self, id: str) -> bytes:
        return _exact_json({name: state.result for name, state in self.history.exact(id).steps.items()})

    async def act(
        self, name: str, body: Body | None, wait: float = 0, key: str = "", **fields: Any
    ) -> RunView:
        """Sends a command about a run. Returns the run: at once or, with `wait`, when it ends or waits."""
        run = await self._act(name, body, wait, key, fields)
        return cast(RunView, from_json(run)) if isinstance(run, bytes) else run

    async def act_json(
        self, name: str, body: Body | None, wait: float = 0, key: str = "", **fields: Any
    ) -> bytes:
        """The same as JSON, which HTTP passes on unread."""
        run = await self._act(name, body, wait, key, fields)
        return run if isinstance(run, bytes) else as_json(run)

    async def _act(
        self, name: str, body: Body | None, wait: float, key: str, fields: dict[str, Any]
    ) -> RunView | bytes:
        id = digest(key) if key else secrets.token_hex(8)
        fields = {**_given(body), **fields}
        reply = await self._ask(name, id, fields | {"wait": wait > 0}, wait or _PATIENCE_SECONDS)
        if reply is None and wait:  # the router acts once per id, so this only asks how things stand
            reply = await self._ask(name, id, fields, _PATIENCE_SECONDS)
        answer = _answered(reply)
        result = bytes(answer.result)
        if result == b"null":  # too large for a message
            return self.history.run(answer.run or "")
        return result

    async def command(self, name: str, /, **fields: Any) -> Any:
        """Sends any other command, and returns its result."""
        id = fields.pop("id", "") or secrets.token_hex(8)
        return from_json(bytes(_answered(await self._ask(name, id, fields, _PATIENCE_SECONDS)).result))

    async def dry_run(self, body: StartBody, author: Author = "person") -> DryRunView:
        fields = {**_given(body), "author": author}
        reply = await self._ask("dry_run", secrets.token_hex(8), fields, _HASHING_SECONDS)
        return cast(DryRunView, from_json(bytes(_answered(reply).result)))

    async def status(self) -> dict[str, Any]:
        status: dict[str, Any] = await self.command("status") | {"schedules": self.schedules}
        try:
            self.history.check()
        except Damaged as error:
            status |= {"ready": False, "error": str(error)}
        return status

    async def events(self, id: str, after: int = 0) -> AsyncGenerator[list[WorkflowLog], None]:
        """Pages of a run's events, until it has ended."""
        while True:
            ended = self.history.status(id) not in ("running", "waiting")
            if page := self.history.events(id, after, paged=True):
                after = page[-1].seq
                yield page
            elif ended:
                return
            else:
                await self._wait(self.news, _POLL_SECONDS)

    async def changes(self, after: int) -> AsyncIterator[WorkflowLog]:
        """Every run's RUN_EVENTS after an offset, for ever."""
        while True:
            last = self.history.last_offset()
            page = self.history.since(after, last, RUN_EVENTS)
            after = page[-1].offset if page else last
            for event in page:
                yield event
            if not page:
                await self._wait(self.news, _POLL_SECONDS)

    async def _ask(self, name: str, id: str, fields: dict[str, Any], seconds: float) -> RawReply | None:
        """The router's reply, or None if it has not come in time."""
        if name != "status":
            self.history.check()  # a router that has restarted since would begin a journal that we never read
        check_nesting(fields, "The request")
        try:
            data = to_json({**fields, "command": name, "id": id, "reply": True})
        except ValueError as error:
            raise InputError(f"The request is not valid text: {error}") from None
        if len(data) > limits.MESSAGE_BYTES:
            raise InputError(f"The request is past the limit of {limits.MESSAGE_BYTES:,} bytes.", status=413)
        waiters = self.unanswered[id].waiters if id in self.unanswered else set()
        row = data.decode()
        self.unanswered[id] = _Unanswered(row, waiters)
        self.outbox.put(row)
        try:
            return cast("RawReply | None", await self._wait(waiters, seconds))
        finally:
            if not waiters:
                self.unanswered.pop(id, None)

    async def _wait(self, waiters: set[asyncio.Future[Any]], seconds: float) -> Any:
        waiter = self.loop.create_future()
        waiters.add(waiter)
        timer = self.loop.call_later(seconds, _wake, waiter, None)
        try:
            return await waiter
        finally:
            timer.cancel()
            waiters.discard(waiter)

    def _on_reply(self, row: str) -> None:
        reply = read_reply(row)
        if not reply.id:  # a new router, which has not heard what its predecessor left unanswered
            for command in self.unanswered.values():
                self.outbox.put(command.row)
        elif reply.id in self.unanswered:
            for waiter in self.unanswered[reply.id].waiters:
                _wake(waiter, reply)


def _exact_json(value: Any) -> bytes:
    data = as_json(value)
    check_not_lost(data.decode())
    return data


def _given(body: Body | None) -> dict[str, Any]:
    return {name: getattr(body, name) for name in body.model_fields_set} if body else {}


def _answered(reply: RawReply | None) -> RawReply:
    if reply is None:
        raise InputError(
            "The router does not answer. `switchboard status` shows whether it runs.", status=503
        )
    if reply.error is not None:
        raise InputError(reply.error, status=reply.status, line=reply.line, param=reply.param)
    return reply


def _wake(waiter: asyncio.Future[Any], value: Any) -> None:
    if not waiter.done():
        waiter.set_result(value)
