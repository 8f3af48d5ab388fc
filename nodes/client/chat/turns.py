"""Turns a chat request into a run, or finds the run that it already is."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import ReplyBody, StartBody, digest
from switchboard.common.protocol.messages import Author
from switchboard.common.protocol.views import RunView
from switchboard.common.values.digests import digest_of
from switchboard.nodes.client.chat import attachments, models
from switchboard.nodes.client.chat.errors import ChatError
from switchboard.nodes.client.chat.ledger import Ledger, Question, Turn
from switchboard.nodes.client.chat.request import ChatRequest
from switchboard.nodes.client.chat.wording import sole_question
from switchboard.nodes.client.service import Service

_WORDLESS = "See what I have attached."
_ENDED = ("succeeded", "failed", "cancelled")
_REPEAT_SECONDS = 600  # after a run's end. Later, the same words are a new request.


class Turns:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.ledger = Ledger(service.project)

    @contextmanager
    def taken(self, chat: ChatRequest, author: Author, is_retry: bool, key: str) -> Iterator[Turn]:
        """For as long as the caller waits for it. `key` is their `Idempotency-Key`."""
        fingerprint = digest(chat.fingerprint() + key)
        turn = self.ledger.repeated(author, fingerprint, is_retry, bool(key))
        if turn is None or (not key and self._is_long_over(turn)):
            turn = self._new(chat, author, fingerprint)
            self.ledger.keep(turn)
        with self.ledger.listening(turn):
            yield turn

    async def begin(self, turn: Turn, chat: ChatRequest) -> RunView:
        try:
            if question := turn.answers:
                reply = ReplyBody(text=chat.said[-1].text, seq=question.seq)
                return await self.service.act("reply", reply, key=turn.key, run=turn.run, step=question.step)
            if self.service.history.status(turn.run):
                return await self.service.run(turn.run)
            return await self.service.start(await self._body(turn, chat), author=turn.author, id=turn.key)
        except InputError as refusal:
            if refusal.status != 503:  # then the router may still take it
                self.ledger.drop(turn)
            raise

    def note_told(self, turn: Turn, chat: ChatRequest, run: RunView, content: str) -> None:
        """A run that waits is still owed, so that asking again after the approval gives its answer."""
        turn.transcript = chat.transcript(content)
        results = [step["result"] for step in run["steps"]]
        turn.basis = digest_of([results, self.ledger.basis_of(run["follows"])])
        turn.is_delivered = run["status"] != "waiting"
        turn.asks = None
        if (step := sole_question(run)) and step["wait"] and turn.author == "person":
            used = run["usage"]["prompt_tokens"], run["usage"]["completion_tokens"]
            turn.asks = Question(step=step["id"], seq=step["wait"]["seq"], used=used)
            turn.is_delivered = True
        self.ledger.keep(turn)

    def _new(self, chat: ChatRequest, author: Author, fingerprint: str) -> Turn:
        key = f"chat {secrets.token_hex(16)}"
        turn = Turn(key=key, run=digest(key), author=author, model=chat.model, fingerprint=fingerprint)
        turn.instructions = digest(chat.instructions)
        # The note about a wait has its run's link, so only one conversation ends in it.
        told = self.ledger.ending_in(author, chat.transcript())
        if told and (before := told[-1]).model == chat.model:
            if self._still_asks(before) and not chat.said[-1].attached:
                turn.run, turn.answers = before.run, before.asks
            elif chat.model != models.TEAM:
                self._require_no_wait(before)
        return turn

    def _require_no_wait(self, before: Turn) -> None:
        """A pipeline would take words that are meant for the wait, such as "yes", as a new run's message."""
        if before.asks and not self._still_asks(before):
            why = f"the question of run {before.run} is no longer open. Start a new chat for another run"
        elif self.service.history.status(before.run) == "waiting":
            why = f"run {before.run} waits for a person. Decide in the workbench, or start a new chat"
        else:
            return
        raise ChatError(f"This message did nothing: {why}.", "message_refused")

    def _still_asks(self, turn: Turn) -> bool:
        if turn.asks is None or self.service.history.status(turn.run) != "waiting":
            return False
        step = sole_question(self.service.history.run(turn.run))
        return bool(step and step["wait"] and step["wait"]["seq"] == turn.asks.seq)

    def _is_long_over(self, turn: Turn) -> bool:
        if self.service.history.status(turn.run) is None:  # it was never begun, or is pruned
            return bool(turn.transcript)
        ended = self.service.history.fold(turn.run).ended
        return ended is not None and time.time() - ended > _REPEAT_SECONDS

    async def _body(self, turn: Turn, chat: ChatRequest) -> StartBody:
        message, project = chat.said[-1], self.service.project
        body: dict[str, Any] = {"instructions": chat.instructions} | self._conversation(turn, chat)
        if chat.model != models.TEAM and chat.answer_schema is not None:
            raise ChatError("response_format: a pipeline's own steps decide its answer.", "unsupported_value")
        # A run that is continued hands its files on, and a pipeline takes only the last message's.
        messages = chat.said if chat.model == models.TEAM and "history" in body else [message]
        body["attachments"] = files = await asyncio.to_thread(attachments.uploaded, project, messages)
        if chat.model == models.TEAM:
            is_wordless = message.attached and not message.text.strip()
            body |= {"query": _WORDLESS if is_wordless else message.text, "schema": chat.answer_schema}
        else:
            body |= await asyncio.to_thread(models.pipeline_for, project, chat.model, message.text, files)
        return StartBody.model_validate(body)

    def _conversation(self, turn: Turn, chat: ChatRequest) -> dict[str, Any]:
        """Only of a history that this node has told, word for word, is it known what it drew on."""
        told = [
            each
            for each in self.ledger.ending_in(turn.author, chat.transcript())
            if (each.model, each.instructions) == (models.TEAM, turn.instructions)
        ]
        is_certain = len({each.basis for each in told}) == 1  # or one chat would get what another has read
        if is_certain and self.service.history.status(told[-1].run) in _ENDED:
            return {"continue": told[-1].run}
        return {"history": chat.history()}
