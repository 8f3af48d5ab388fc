"""Reads documents for one step. Parsing is left to a child process, which can be bounded and stopped."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cached_property
from multiprocessing.connection import Connection, Pipe
from typing import BinaryIO, Self

import msgspec

from switchboard.common import limits
from switchboard.common.documents.cache import Cache
from switchboard.common.documents.document import Document
from switchboard.common.errors import InputError, StepError

FILE_BYTES = 256 * limits.MIB
_COMMAND = (sys.executable, "-P", "-m", "switchboard.common.documents.extract")


class DocumentReader:
    """Its methods block. Leaving its `with`, on any thread, ends the work in hand."""

    def __init__(self) -> None:
        self.is_closed = False
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.is_closed = True
            if self._child:
                self._child[0].kill()
                self._child[0].wait()
                self._cache.trim()

    @cached_property
    def _cache(self) -> Cache:
        return Cache()

    def load(self, file: BinaryIO) -> Document:
        if (size := os.fstat(file.fileno()).st_size) > FILE_BYTES:
            raise InputError(f"it has {size:,} bytes; the limit for a document is {FILE_BYTES:,}.")
        file.seek(0)
        return self.parse(file.read())

    def parse(self, data: bytes) -> Document:
        """Raises InputError, with the cause, for a document that gives no text."""
        entry = self._cache.entry(data)
        if (document := self._cache.get(entry)) is None:
            document = self.extract(data)
            self._cache.put(entry, document)
        if document.problem:
            raise InputError(document.problem)
        return document

    def extract(self, data: bytes) -> Document:
        process, pipe = self._started()
        with suppress(EOFError, OSError):
            pipe.send_bytes(data)
            return msgspec.msgpack.decode(pipe.recv_bytes(), type=Document)
        self._child = None
        if (code := process.wait()) in (-signal.SIGPROF, -signal.SIGSEGV, -signal.SIGABRT):
            return Document(problem="it takes too much time or memory to read, and may be broken.")
        raise StepError(f"The process that reads documents ended with code {code}.")

    def _started(self) -> tuple[subprocess.Popen[bytes], Connection]:
        with self._lock:
            if self.is_closed:
                raise StepError("The step has ended.")
            if self._child is None:
                ours, theirs = Pipe()
                # openpyxl imports numpy, whose threads would each take a share of the child's memory.
                env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
                with theirs:
                    self._child = subprocess.Popen(_COMMAND, stdin=theirs.fileno(), env=env), ours
            return self._child
