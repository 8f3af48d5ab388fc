"""Lets one thread end another's wait for the dataflow, as Ctrl-C ends the main thread's."""

import socket
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")


class Interrupted(BaseException):
    """Raised in the thread that was waiting."""


class Interruption:
    def __init__(self) -> None:
        self._is_due = False
        self._socket: socket.socket | None = None

    def trigger(self) -> None:
        """Only reading is interrupted. A command that is under way goes on, so that its outcome is known."""
        self._is_due = True
        if reading := self._socket:
            with suppress(OSError):  # it has just been closed
                reading.shutdown(socket.SHUT_RDWR)

    def check(self) -> None:
        """Raises once, so that the thread can still tidy up."""
        if self._is_due:
            self._is_due = False
            raise Interrupted

    def watch(self, reading: socket.socket) -> None:
        self._socket = reading
        self.check()

    def around(self, call: Callable[[], T]) -> T:
        token = current.set(self)
        try:
            return call()
        finally:
            current.reset(token)


current: ContextVar[Interruption | None] = ContextVar("interruption", default=None)
