"""Makes all of a process's calls to one model back off together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from switchboard.common.config.settings import ModelSettings
from switchboard.common.llm.exchange import OnText, RateLimited, Unavailable

_PAUSES = 15  # in a row, with no call getting through
_LONGEST_GUESS = 60  # seconds, if the provider names none
_LONGEST_WAIT = 900

_gates: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[tuple[str, ...], "Gate"]] = WeakKeyDictionary()


class Gate:
    """Open to all until a rate limit. After the pause one call goes, and each success lets one more in."""

    def __init__(self) -> None:
        self.down_until = 0.0  # while fallbacks take over
        self.pauses = 0
        self._pauses_at_success = 0
        self._until = 0.0
        self._reason = ""
        self._width: int | None = None
        self._inside = 0
        self._vacancy = asyncio.Event()

    @classmethod
    def of(cls, settings: ModelSettings) -> "Gate":
        gates = _gates.setdefault(asyncio.get_running_loop(), {})
        return gates.setdefault((settings.provider, settings.url, settings.model, settings.key), cls())

    @asynccontextmanager
    async def passing(self, on_status: OnText) -> AsyncIterator[None]:
        now = asyncio.get_running_loop().time
        while now() < self._until or self._is_full():
            if (seconds := self._until - now()) > 0:
                on_status(f"{self._reason} Waiting {seconds:.0f} s.")
                await asyncio.sleep(seconds)
            else:
                await self._vacancy.wait()
        self._inside += 1
        try:
            yield
            self._pauses_at_success = self.pauses
            if self._width:
                self._width += 1
        finally:
            self._inside -= 1
            self._vacancy.set()
            self._vacancy.clear()

    def pause(self, error: RateLimited, pauses_before: int) -> None:
        """Holds every call back. Raises if that is of no use to a call that began after `pauses_before`."""
        in_a_row = self.pauses - max(pauses_before, self._pauses_at_success)
        seconds = min(2**in_a_row, _LONGEST_GUESS) if error.wait is None else error.wait
        if seconds > _LONGEST_WAIT:
            raise Unavailable(f"{error} It asks for a wait of {seconds / 60:.0f} minutes.", retryable=False)
        if in_a_row >= _PAUSES:
            raise Unavailable(f"{error} It stayed so through {_PAUSES} waits. Try again later.")
        now = asyncio.get_running_loop().time()
        if now >= self._until:  # calls that were refused together make one pause
            self.pauses += 1
            self._width = 1
        self._until, self._reason = max(self._until, now + seconds), str(error)

    def _is_full(self) -> bool:
        return self._width is not None and self._inside >= self._width
