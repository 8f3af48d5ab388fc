"""A program's output: whole on disk, bounded in the step's result, and without keys in either."""

import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from pydantic_core import to_json

from common import limits
from common.context import Context
from common.errors import StepError
from common.paths import state_dir
from common.secrets import redact, unfinished_secret

_END_BYTES = 64_000  # kept from each end of an output that is too long


def step_file(ctx: Context, suffix: str) -> Path:
    """`.switchboard/runs/RUN/STEP.ATTEMPT.SUFFIX`, whose folder exists."""
    folder = state_dir() / "runs" / _file_name(ctx.run_id)
    folder.mkdir(parents=True, exist_ok=True)
    return folder.absolute() / f"{_file_name(ctx.step_id)}.{ctx.attempt}.{suffix}"


def _file_name(id: str) -> str:
    if re.fullmatch(r"\w[\w.-]{0,59}", id):
        return id
    return re.sub(r"\W", "_", id[:50]) + f"-{zlib.crc32(id.encode()):x}"


class Output:
    """One stream. Nothing is held in memory while the program runs: the result is read back from the log."""

    def __init__(self, log: Path, limit: int, on_text: Callable[[str], None]) -> None:
        self.log = log
        self.limit = limit
        self.on_text = on_text
        self.file: BinaryIO | None = None
        self.size = 0
        self.held = ""  # may be the start of a key

    def write(self, text: str) -> None:
        text = redact(self.held + text)
        end = len(text) - unfinished_secret(text)
        self.held = text[end:]
        self._store(text[:end])
        if self.size > limits.LOG_BYTES:
            raise StepError(
                f"The output passed the limit of {limits.LOG_BYTES:,} bytes. Redirect it to a file.",
                retryable=False,
            )

    def finish(self) -> str:
        """The whole text or, past the limit, its two ends around a note that names the log."""
        self._store(self.held)
        if self.file is None:
            return ""
        with self.file as file:
            start = file.seek(-self.size, os.SEEK_END)  # a step's earlier programs share the log
            if self.size <= self.limit:
                text = file.read().decode(errors="replace")
                if self.size * 6 <= self.limit or len(to_json(text)) <= self.limit * 1.5:
                    return text
            file.seek(start)
            head = file.read(_END_BYTES)
            file.seek(-_END_BYTES, os.SEEK_END)
            note = f"\n[{self.size - 2 * _END_BYTES:,} bytes left out; the whole output is in {self.log}]\n"
            return head.decode(errors="replace") + note + file.read().decode(errors="replace")

    def _store(self, text: str) -> None:
        if not text:
            return
        try:
            self.file = self.file or self.log.open("a+b", buffering=0)
            self.size += self.file.write(text.encode(errors="surrogateescape"))
        except OSError as error:
            raise StepError(f"Cannot write {self.log}: {error.strerror}.") from None
        self.on_text(text)
