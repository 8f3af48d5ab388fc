"""Starts a program and passes its output on, with no process left behind."""

import asyncio
import codecs
import errno
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO

from switchboard.common import limits
from switchboard.common.errors import StepError
from switchboard.common.process import reaper
from switchboard.common.process.guard import guard

OnText = Callable[[str], None]

_LINGER_SECONDS = 0.25  # for output that a background child holds open


async def spawn(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    stdin: str,
    on_stdout: OnText,
    on_stderr: OnText,
    umask: int = -1,
    handles: Sequence[int] = (),
) -> int:
    """Runs a program and returns its exit code, which is 128 + N after signal N.

    It inherits the open files in `handles`. What it leaves in the background lives until this node ends.
    """
    loop = asyncio.get_running_loop()
    mark = guard.next_mark()
    process = _start(argv, cwd, {**env, reaper.MARK: mark}, stdin, umask, handles)
    guard.watch(process.pid)
    exited: asyncio.Future[int] = loop.create_future()

    def wait() -> None:
        code = process.wait()
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(exited.set_result, code if code >= 0 else 128 - code)

    threading.Thread(target=wait, daemon=True).start()
    assert process.stdout and process.stderr
    pipes = [_Pipe(process.stdout, on_stdout), _Pipe(process.stderr, on_stderr)]
    pending: set[asyncio.Future[int]] = {exited, *(pipe.closed for pipe in pipes)}
    try:
        while pending:
            linger = _LINGER_SECONDS if exited.done() else None
            done, pending = await asyncio.wait(pending, timeout=linger, return_when=asyncio.FIRST_COMPLETED)
            if not done:
                break
            for future in done:
                future.result()  # raises what a listener raised
        return exited.result()
    except BaseException:
        await asyncio.to_thread(reaper.end_trees, [process.pid], mark)
        raise
    finally:
        guard.release(process.pid)
        for pipe in pipes:
            pipe.detach()


def _start(
    argv: Sequence[str], cwd: Path, env: dict[str, str], stdin: str, umask: int, handles: Sequence[int]
) -> subprocess.Popen[bytes]:
    """Popen uses vfork, where the event loop's own call would copy the node's whole address space."""
    with tempfile.TemporaryFile() if stdin else nullcontext() as source:
        if source:
            source.write(stdin.encode())
            source.seek(0)
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen(
                argv,
                stdin=source or subprocess.DEVNULL,
                stdout=pipe,
                stderr=pipe,
                cwd=cwd,
                env=env,
                umask=umask,
                pass_fds=handles,
                start_new_session=True,
            )
        except OSError as error:
            cause = f"the folder {cwd} does not exist" if not cwd.is_dir() else error.strerror
            if error.errno == errno.E2BIG:
                cause = "its arguments or environment are too long. Pass large text as stdin"
            raise StepError(f"Cannot start {argv[0]}: {cause}.", retryable=False) from None
        except ValueError as error:
            raise StepError(f"Cannot start {argv[0]}: {error}.", retryable=False) from None


class _Pipe:
    """Passes on a child's output as text. Bytes that are not UTF-8 become surrogate escapes."""

    def __init__(self, file: IO[bytes], on_text: OnText) -> None:
        self.file = file
        self.on_text: OnText | None = on_text
        self.decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self.loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[int] = self.loop.create_future()
        os.set_blocking(file.fileno(), False)
        self.loop.add_reader(file.fileno(), self.read)

    def read(self) -> None:
        try:
            data = os.read(self.file.fileno(), limits.MIB)
        except BlockingIOError:
            return
        try:
            if self.on_text and (text := self.decoder.decode(data, final=not data)):
                self.on_text(text)
        except Exception as error:
            self.on_text = None
            self.closed.set_exception(error)
        if not data:
            self.loop.remove_reader(self.file.fileno())
            self.file.close()
            if not self.closed.done():
                self.closed.set_result(0)

    def detach(self) -> None:
        """Takes what is waiting, and discards the rest: a closed pipe would kill a background child."""
        if not self.file.closed:
            self.read()
        self.on_text = None
