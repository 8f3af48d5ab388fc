"""How long a run has been running: without its waits for people, and the time until a retry."""

from bisect import bisect_right
from typing import NamedTuple


class _Change(NamedTuple):
    time: float
    reading: float
    is_running: bool


class Clock:
    def __init__(self) -> None:
        self._changes: list[_Change] = []

    def start(self, time: float) -> None:
        self._changes.append(_Change(time, self.at(time), True))

    def stop(self, time: float) -> None:
        self._changes.append(_Change(time, self.at(time), False))

    def at(self, time: float) -> float:
        """The seconds that it showed at that time."""
        passed = bisect_right(self._changes, time, key=lambda change: change.time)
        if not passed:
            return 0.0
        since, reading, is_running = self._changes[passed - 1]
        return reading + (time - since) if is_running else reading
