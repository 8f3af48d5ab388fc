"""Runs a program for a step: live output, bounded memory, and no process left behind."""

import asyncio
import codecs
import errno
import itertools
import os
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO

from typing_extensions import TypedDict

from switchboard.common import limits
from switchboard.common.config.settings import learn_configured_secrets
from switchboard.common.errors import StepError
from switchboard.common.process import reaper
from switchboard.common.process.output import Output, step_file
from switchboard.common.sdk.context import Context
from switchboard.common.secrets.known import child_environment
from switchboard.common.text import end_of

OnText = Callable[[str], None]

_LINGER_SECONDS = 0.25  # for output that a background child holds open
_TAIL_CHARS = 2000


class ProcessResult(TypedDict):
    stdout: str
    stderr: str
    exit_code: int | None  # none if the program was stopped


def step_environment(ctx: Context) -> dict[str, str]:
    """The caller's environment, without keys."""
    learn_configured_secrets()
    env = child_environment(ctx.environment)
    if "VIRTUAL_ENV" in env and os.path.join(env["VIRTUAL_ENV"], "bin") not in env["PATH"].split(os.pathsep):
        del env["VIRTUAL_ENV"]
    return env


async def run_process(
    argv: Sequence[str],
    ctx: Context,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
) -> ProcessResult:
    """Runs a program to its end, by default in the workspace and in `step_environment(ctx)`.

    Output goes to the step's log and its live output. If the step is cancelled, the process tree ends and
    `ctx.partial` has the output so far.
    """
    out = Output(step_file(ctx, "stdout"), limits.STDOUT_BYTES, ctx.progress)
    err = Output(step_file(ctx, "stderr"), limits.STDERR_BYTES, ctx.progress)
    env = step_environment(ctx) if env is None else env

    def result(code: int | None) -> ProcessResult:
        (stdout, out_flaw), (stderr, err_flaw) = out.finish(), err.finish()
        flaws = {"stdout": out_flaw, "stderr": err_flaw}
        ctx.outcome.inexact = {name: flaw for name, flaw in flaws.items() if flaw}
        return ProcessResult(stdout=stdout, stderr=stderr, exit_code=code)

    try:
        code = await spawn(argv, cwd or ctx.workspace, env, stdin, out.write, err.write, ctx.umask)
    except BaseException as error:
        ctx.partial = result(None)
        if isinstance(error, StepError):
            error.result = ctx.partial
        raise
    return result(code)


def check_exit(result: ProcessResult) -> ProcessResult:
    """Fails the step, with the end of the output, unless the exit code is 0."""
    if result["exit_code"] == 0:
        return result
    tails = (end_of(text, _TAIL_CHARS).strip() for text in (result["stdout"], result["stderr"]))
    raise StepError("\n".join([f"exit code {result['exit_code']}", *filter(None, tails)]), result)


async def spawn(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    stdin: str,
    on_stdout: OnText,
    on_stderr: OnText,
    umask: int = -1,
) -> int:
    """Runs a program and returns its exit code, which is 128 + N after signal N.

    What it leaves running in the background lives until this node ends.
    """
    loop = asyncio.get_running_loop()
    mark = _guard.next_mark()
    process = _start(argv, cwd, {**env, reaper.MARK: mark}, stdin, umask)
    _guard.tell(process.pid)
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
            if not [future.result() for future in done]:
                break
        return exited.result()
    except BaseException:
        await asyncio.to_thread(reaper.end_trees, [process.pid], mark)
        raise
    finally:
        _guard.tell(-process.pid)
        for pipe in pipes:
            pipe.detach()


def guarded(env: Mapping[str, str]) -> dict[str, str]:
    """The environment for a program that a library starts, so that it too ends with this node."""
    return {**env, reaper.MARK: _guard.next_mark()}


def _start(
    argv: Sequence[str], cwd: Path, env: dict[str, str], stdin: str, umask: int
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


class _Guard:
    """This node's end of the reaper."""

    def __init__(self) -> None:
        self.mark = uuid.uuid4().hex
        self.count = itertools.count()
        self.process: subprocess.Popen[bytes] | None = None

    def next_mark(self) -> str:
        if self.process is None or self.process.poll() is not None:
            self.process = subprocess.Popen(
                [sys.executable, "-P", reaper.__file__, self.mark],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=child_environment(),
                start_new_session=True,  # dora ends a node's whole process group
            )
        return f"{self.mark}.{next(self.count)}."

    def tell(self, session: int) -> None:
        assert self.process and self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(b"%d\n" % session)


_guard = _Guard()
