"""Starts a program under bubblewrap, holds it to its bounds, and returns once nothing of it is left."""

import asyncio
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from switchboard.common import limits
from switchboard.common.errors import NoSandboxError, StepError
from switchboard.common.process.sandbox import syscalls
from switchboard.common.process.spawn import OnText, spawn
from switchboard.common.text import one_line

_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns"),
    *("--cap-drop", "ALL", "--new-session", "--die-with-parent"),
)
# The kernel's counters tell of a try at the network, however quietly the program has failed.
_ENTRY = """\
ulimit -c 0 -f {blocks} -u {processes} 2>/dev/null
exec {{errors}}>&2 2>/dev/null
("$@" 2>&$errors {{errors}}>&-) {counters}>&-
code=$?
echo "$(</proc/net/snmp)" >&{counters}
exit $code"""
_WATCH_SECONDS = 0.1
_ENTRY_BYTES = 4096  # what the smallest file takes


class Ending(NamedTuple):
    code: int
    sought_network: bool


def locate() -> str:
    if (program := shutil.which("bwrap") or shutil.which("bwrap", path=os.defpath)) is None:
        raise NoSandboxError("bubblewrap is not installed")
    return program


async def run(
    options: list[str],
    argv: Sequence[str],
    written: Path,
    stdin: str,
    on_stdout: OnText,
    on_stderr: OnText,
    umask: int,
) -> Ending:
    """`written` is the folder that takes the program's changes."""
    if (rules := syscalls.program()) is None:
        raise NoSandboxError("it needs an x86-64 or ARM64 processor")
    if any("\0" in option for option in options):
        raise StepError("A variable or a folder cannot hold a NUL character.", retryable=False)
    disk = _Disk(written)
    last_errors: deque[str] = deque(maxlen=8)

    def note_error(text: str) -> None:
        last_errors.append(text)
        on_stderr(text)

    with ExitStack() as files:
        status, counters, seccomp = (_memory_file(files, data) for data in (b"", b"", rules))
        options = [*_ISOLATION, "--seccomp", str(seccomp), "--json-status-fd", str(status), *options]
        # In a file, the variables are not in the list of processes. Nor do they act on bubblewrap's loader.
        listed = _memory_file(files, b"".join(os.fsencode(option) + b"\0" for option in options))
        entry = _ENTRY.format(blocks=limits.COPY_BYTES // 1024, processes=limits.PROCESSES, counters=counters)
        argv = [locate(), "--args", str(listed), "--", "/bin/bash", "-pc", entry, "bash", *argv]
        passed = (status, counters, seccomp, listed)
        running = asyncio.create_task(spawn(argv, Path("/"), {}, stdin, on_stdout, note_error, umask, passed))
        try:
            await _watch(running, status, disk)
        finally:
            running.cancel()
            await asyncio.wait([running])
            while _has_processes(_first_process(status)):
                await asyncio.sleep(0.002)
        code = running.result()
        if b'"exit-code"' not in _read(status) and code == 1:
            raise NoSandboxError(one_line("".join(last_errors), 300).rstrip("."))
        await asyncio.to_thread(disk.check)
        return Ending(code, _sought_network(_read(counters).decode(errors="replace"), has_failed=code != 0))


async def _watch(running: "asyncio.Task[int]", status: int, disk: "_Disk") -> None:
    """The kernel bounds neither a folder's bytes nor root's processes."""
    next_count = 0.0
    while not (await asyncio.wait([running], timeout=_WATCH_SECONDS))[0]:
        if _count_processes(_first_process(status)) >= limits.PROCESSES:
            raise StepError(f"The command reached the limit of {limits.PROCESSES:,} processes.")
        if (began := time.monotonic()) >= next_count:
            await asyncio.to_thread(disk.check)
            next_count = began + 5 * (time.monotonic() - began)  # so that many files cost little more


class _Disk:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._free = shutil.disk_usage(folder).free

    def check(self) -> None:
        if self._written() >= limits.COPY_BYTES:
            message = f"The command reached the limit of {limits.COPY_BYTES:,} bytes in its copy."
            raise StepError(message, retryable=False)

    def _written(self) -> int:
        counted, estimated, pending = 0, 0, [str(self._folder)]
        while pending:
            try:
                with os.scandir(pending.pop()) as entries:
                    for entry in entries:
                        counted += max(entry.stat(follow_symlinks=False).st_size, _ENTRY_BYTES)
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(entry.path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:  # the command has closed the folder, or nested it too deeply to be named
                estimated = self._free - shutil.disk_usage(self._folder).free
        return max(counted, estimated)


def _count_processes(first: int) -> int:
    with suppress(OSError):
        if not os.path.samefile(own := f"/proc/{first}/root/proc", "/proc"):  # as it is until it is set up
            return sum(map(str.isdigit, os.listdir(own)))
    return 0


def _first_process(status: int) -> int:
    found = re.search(rb'"child-pid": *(\d+)', _read(status))
    return int(found[1]) if found else 0


def _has_processes(first: int) -> bool:
    """The first itself ends only once the overlay's whole disk is flushed, which nothing need wait for."""
    with suppress(OSError):
        return bool(Path(f"/proc/{first}/task/{first}/children").read_bytes())
    return False


def _sought_network(snmp: str, has_failed: bool) -> bool:
    """Tests often try a closed port on purpose, so that counts only for a command that failed."""
    counts = dict(_counts(snmp))
    signs = ["OutNoRoutes", "NoPorts", *(["AttemptFails"] if has_failed else [])]
    return any(counts.get(sign, "0") != "0" for sign in signs)


def _counts(snmp: str) -> Iterator[tuple[str, str]]:
    lines = [line.split() for line in snmp.splitlines()]
    for names, values in zip(lines[::2], lines[1::2], strict=False):
        yield from zip(names, values, strict=False)


def _memory_file(files: ExitStack, data: bytes) -> int:
    handle = os.memfd_create("sandbox")
    files.callback(os.close, handle)
    os.pwrite(handle, data, 0)
    return handle


def _read(handle: int) -> bytes:
    return os.pread(handle, 1 << 16, 0)
