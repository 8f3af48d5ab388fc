"""A program's output. The step's result gets it exactly, and its log and live output get it redacted."""

import codecs
from collections.abc import Callable
from pathlib import Path

from pydantic_core import to_json

from switchboard.common import limits
from switchboard.common.errors import StepError
from switchboard.common.protocol.messages import Inexact
from switchboard.common.secrets.markers import MARKER_START, StreamRedactor

_END_BYTES = 64_000  # kept from each end of an output that is too long


class _Copy:
    """A file that is given up, and not the command, when the disk is full."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_whole = True

    def add(self, data: bytes | bytearray | memoryview) -> None:
        if data and self.is_whole:
            try:
                with self.path.open("ab") as file:
                    file.write(data)
            except OSError:
                self.is_whole = False


class Output:
    """One stream of one program. Past `limit`, only its two ends stay in memory."""

    def __init__(self, log: Path, limit: int, on_text: Callable[[str], None]) -> None:
        self._limit = limit
        self._on_text = on_text
        self._log = _Copy(log)
        self._log_differs = log.exists()  # a step's earlier programs share the log
        self._exact = _Copy(log.with_name(f"{log.name}.bytes"))  # for what a result cannot hold
        self._redactor = StreamRedactor()
        self._head = b""
        self._data = bytearray()
        self._size = 0

    def write(self, text: str) -> None:
        data = text.encode(errors="surrogateescape")
        self._data += data
        self._size += len(data)
        if self._size > self._limit:
            self._spill()
        self._show(self._redactor.feed(text))
        if self._size > limits.LOG_BYTES:
            raise StepError(
                f"The output passed the limit of {limits.LOG_BYTES:,} bytes. Redirect it to a file.",
                retryable=False,
            )

    def finish(self) -> tuple[str, Inexact | None]:
        """The text and, if it is not exactly what was printed, why."""
        self._show(self._redactor.flush())
        text = self._data.decode(errors="replace")
        is_long = self._size > self._limit or self._grows_too_much(text)
        if not is_long and text.encode() == self._data:
            return text, None
        self._spill(everything=True)
        if is_long:
            why = f"it has {self._size:,} bytes, which is more than a result holds"
            text = self._ends()
        else:
            why = "it is not UTF-8 text"
        intact = len(text) - text.rfind("\ufffd") - 1
        if is_long:
            intact = min(intact, len(self._tail()))
        return text, Inexact(why=why, is_cut=is_long, intact_tail=intact, file=self._exact_file())

    def _grows_too_much(self, text: str) -> bool:
        """As JSON, a control character takes six bytes."""
        return self._size * 5 > self._limit and len(to_json(text)) > self._limit * 1.25

    def _spill(self, everything: bool = False) -> None:
        if not self._head:
            self._head = bytes(self._data[:_END_BYTES])
            self._exact.path.unlink(missing_ok=True)
        if everything:
            self._exact.add(self._data)
        else:
            with memoryview(self._data) as view:
                self._exact.add(view[:-_END_BYTES])
            del self._data[:-_END_BYTES]

    def _ends(self) -> str:
        head = codecs.getincrementaldecoder("utf-8")("replace").decode(self._head)
        head = head[: head.rfind("\n") + 1] or head  # whole lines, so that no secret is cut in two
        where = f"the whole output is in {self._log.path}" if self._log.is_whole else "the disk is full"
        return f"{head}\n[The middle of {self._size:,} bytes is left out; {where}]\n{self._tail()}"

    def _tail(self) -> str:
        tail = self._data[-_END_BYTES:].decode(errors="replace").lstrip("\ufffd")
        return tail.partition("\n")[2] or tail

    def _exact_file(self) -> str:
        """From the folder of all runs' logs. The log serves, unless something was hidden in it."""
        log_serves = self._log.is_whole and not self._log_differs
        if log_serves or not self._exact.is_whole:
            self._exact.path.unlink(missing_ok=True)
        copy = self._log if log_serves else self._exact
        return str(copy.path.relative_to(copy.path.parents[1])) if copy.is_whole else ""

    def _show(self, text: str) -> None:
        if text:
            self._log_differs |= MARKER_START in text
            self._log.add(text.encode(errors="surrogateescape"))
            self._on_text(text)
