"""Starts pipelines on their `webhook`."""

import asyncio
import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import parse_qs
from weakref import WeakValueDictionary

from typing_extensions import TypedDict

from switchboard.common.config.triggers import EVENT
from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import digest
from switchboard.common.text import parse_json
from switchboard.nodes.client.service import Service
from switchboard.nodes.client.triggers.pipelines import Entry
from switchboard.nodes.client.triggers.signatures import verify
from switchboard.nodes.client.triggers.starting import start_once

_BURST, _PER_SECOND = 100, 2
_REPEAT_SECONDS = 20  # within which the same body, with no id, is taken for the sender's retry
_CANNOT_RUN = "This webhook cannot run now. `switchboard triggers` tells its owner why."


class Delivered(TypedDict):
    id: str  # the run's
    repeated: bool


class _Allowance:
    def __init__(self) -> None:
        self.left: float = _BURST
        self.time = 0.0

    def spend(self, now: float) -> None:
        self.left = min(_BURST, self.left + max(now - self.time, 0) * _PER_SECOND)
        self.time = now
        if self.left < 1:
            raise InputError(f"Too many deliveries: the limit is {_PER_SECOND} a second.", status=429)
        self.left -= 1


class Hooks:
    def __init__(self, service: Service, look: Callable[[], Awaitable[object]]) -> None:
        """`look` reads the project's files again."""
        self.service = service
        self.look = look
        self.clock = time.time
        self.named: dict[str, list[Entry]] = {}
        self.allowances: defaultdict[str, _Allowance] = defaultdict(_Allowance)
        self._turns: WeakValueDictionary[tuple[str, str | bytes], asyncio.Lock] = WeakValueDictionary()
        self.wasted = _Allowance()  # what starts nothing is counted apart, and so locks no sender out

    def notice(self, entries: list[Entry]) -> None:
        """A held file takes no name from a person's."""
        self.named = {}
        hooked = [entry for entry in entries if entry.webhook]
        for entry in sorted(hooked, key=lambda entry: entry.held is not None):
            rivals = self.named.setdefault(entry.hook, [])
            if not (rivals and entry.held):
                rivals.append(entry)

    async def advance(self, entry: Entry, now: float) -> None:
        """Nothing is due. It only shows a problem before a sender meets it."""
        self._secret(entry)

    async def deliver(self, name: str, headers: Mapping[str, str], body: bytes) -> Delivered | None:
        """None for GitHub's ping, which only tries the address and the secret."""
        now = self.clock()
        if name not in self.named:  # its file may be less than a look old
            self.wasted.spend(now)
            await self.look()
        try:
            delivery = self._verify(name, headers, body)
        except InputError:
            self.wasted.spend(now)
            raise
        if headers.get("x-github-event") == "ping":
            self.wasted.spend(now)
            return None
        keys = _keys(name, delivery, body, now)
        async with self._turns.setdefault((name, delivery or body), asyncio.Lock()):
            return await self._start(name, keys, body, now)

    async def _start(self, name: str, keys: list[str], body: bytes, now: float) -> Delivered:
        for id in map(digest, keys):
            if self.service.history.has_started(id):
                self.wasted.spend(now)
                return {"id": id, "repeated": True}
        self.allowances[name].spend(now)
        params = {EVENT: _payload(body)}
        await self.look()  # a model may just have changed a file
        entry = self._entry(name)
        if entry.held:
            raise InputError("This webhook is held until a person releases it.", status=409)
        try:
            return {"id": await start_once(self.service, entry, keys[0], params), "repeated": False}
        except InputError as error:
            if error.status in (413, 429):
                raise
            entry.refusal = str(error)  # which quotes the pipeline, and so is not for the sender
            raise InputError(_CANNOT_RUN, status=503) from None

    def _verify(self, name: str, headers: Mapping[str, str], body: bytes) -> str:
        entry = self._entry(name)
        try:
            secret = self._secret(entry)
        except InputError:
            raise InputError(_CANNOT_RUN, status=503) from None
        return verify(secret, headers, body)

    def _entry(self, name: str) -> Entry:
        if name not in self.named:
            raise InputError("There is no such webhook. `switchboard triggers` lists them.", status=404)
        return self.named[name][0]

    def _secret(self, entry: Entry) -> str:
        assert entry.webhook
        if len(rivals := self.named.get(entry.hook, [])) > 1:
            files = " and ".join(each.file for each in rivals)
            raise InputError(f"{files} share the address /hooks/{entry.hook}. Give each its own `name`.")
        return entry.webhook.learn_secret()


def _keys(name: str, delivery: str, body: bytes, now: float) -> list[str]:
    """The key of the delivery's run, and then any other under which it may have started."""
    if delivery:
        return [f"webhook {name}\n{delivery}"]
    slot, content = now // _REPEAT_SECONDS, hashlib.sha256(body).hexdigest()
    return [f"webhook {name}\n{content}\n{each}" for each in (slot, slot - 1)]


def _payload(body: bytes) -> Any:
    try:
        text = body.decode()
        if text.startswith("payload="):  # a form, which is GitHub's default
            text = parse_qs(text, keep_blank_values=True, errors="strict")["payload"][0]
        payload = parse_json(text)
    except ValueError as error:
        raise InputError(f"The body is not JSON in UTF-8: {error}.") from None
    try:
        json.dumps(payload, allow_nan=False)
    except ValueError:
        raise InputError("The body has a number that is too large to hold. Send it as text.") from None
    return payload
