"""One answer to a chat app, whole or as a stream. The run goes on whether or not the app stays."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from switchboard.common.errors import InputError
from switchboard.common.protocol import events as e
from switchboard.common.protocol.views import RunView
from switchboard.common.values.references import Reference
from switchboard.nodes.client.chat import wording
from switchboard.nodes.client.chat.errors import error_body
from switchboard.nodes.client.chat.ledger import Turn
from switchboard.nodes.client.chat.request import ChatRequest
from switchboard.nodes.client.chat.turns import Turns
from switchboard.nodes.client.files import link_to
from switchboard.nodes.client.routes import event_data

_POLL_SECONDS = 30


@dataclass
class Completion:
    turns: Turns
    turn: Turn
    chat: ChatRequest
    run: RunView  # as last seen
    origin: str  # of the workbench, as the caller reaches it

    async def whole(self) -> dict[str, Any]:
        while self.run["status"] == "running":
            self.run = await self.turns.service.run(self.run["id"], _POLL_SECONDS)
        content = wording.Content()
        _, failure = await self._conclude(content)
        if failure:
            raise failure
        message = {"role": "assistant", "content": content.sent, "refusal": None}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
        return self._head("chat.completion") | {"choices": [choice], "usage": self._usage()}

    async def frames(self) -> AsyncIterator[bytes]:
        """A failure is both said and sent as an error, since some apps show only one of the two."""
        yield self._chunk({"role": "assistant", "content": ""})
        content, failure = wording.Content(), None
        try:
            async for piece, restart in self._drafts():
                if self.chat.answer_schema is None and (text := content.add(piece, restart)):
                    yield self._chunk({"content": text})
            rest, failure = await self._conclude(content)
            if rest and not (failure and self.chat.answer_schema):
                yield self._chunk({"content": rest})
        except InputError as error:
            failure = error
        if failure:
            yield _frame(error_body(failure))
            return
        yield self._chunk({}, "stop")
        if self._wants_usage:
            yield _frame(self._head("chat.completion.chunk") | {"choices": [], "usage": self._usage()})
        yield b"data: [DONE]\n\n"

    async def _drafts(self) -> AsyncIterator[tuple[str, bool]]:
        """The answer's pieces, each with whether it voids those before, until the run ends or waits."""
        service = self.turns.service
        while self.run["status"] == "running":
            yield self.run["draft"], True
            async with aclosing(service.events(self.run["id"], self.run["seq"])) as pages:
                async for page in pages:
                    if any(log.status in (e.Paused.name, e.Finished.name) for log in page):
                        break
                    drafted = [log for log in page if log.status == e.Drafted.name]
                    restarts = [index for index, log in enumerate(drafted) if log.data.get("restart")]
                    yield "".join(log.output for log in drafted[max(restarts, default=0) :]), bool(restarts)
            self.run = await service.run(self.run["id"])

    async def _conclude(self, content: wording.Content) -> tuple[str, InputError | None]:
        """The rest of the content, and the failure that it tells of."""
        link, wants_json = f"{self.origin}/#/runs/{self.run['id']}", self.chat.answer_schema is not None
        if failure := wording.failure_of(self.run, link, wants_json):
            final = str(failure)
        elif wants_json:
            final = wording.json_of(self.run)
        else:
            final = wording.said_of(self.run, link, self.turn.author == "person", self._address_of)
        rest = await asyncio.to_thread(content.finish, final)
        self.turns.note_told(self.turn, self.chat, self.run, content.sent)
        return rest, failure

    def _address_of(self, file: Reference) -> str:
        return self.origin + link_to(self.turns.service.project, self.run["id"], file)

    @property
    def _wants_usage(self) -> bool:
        return bool(self.chat.stream_options and self.chat.stream_options.include_usage)

    def _usage(self) -> dict[str, int]:
        """Of every model call that the run has made since the app was last told."""
        prompt_before, completion_before = self.turn.answers.used if self.turn.answers else (0, 0)
        prompt = self.run["usage"]["prompt_tokens"] - prompt_before
        completion = self.run["usage"]["completion_tokens"] - completion_before
        return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}

    def _head(self, kind: str) -> dict[str, Any]:
        id, created = f"chatcmpl-{self.run['id']}", int(self.run["created"])
        return {"id": id, "object": kind, "created": created, "model": self.chat.model}

    def _chunk(self, delta: dict[str, str], finish: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        usage = {"usage": None} if self._wants_usage else {}
        return _frame(self._head("chat.completion.chunk") | {"choices": [choice]} | usage)


def _frame(value: Any) -> bytes:
    return event_data(to_json(value).decode()).encode()
