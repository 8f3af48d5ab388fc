"""Starts the model's server for the first caller, and tells each caller how far it is.

The server is a child process, so a crash in llama.cpp or a model too big for memory fails only the call.
"""

import asyncio
import hmac
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from switchboard.common.llm.embedded import Door, Notice, door_file
from switchboard.common.paths import state_dir, write_atomic

_KEY_SECONDS = 10


class Host:
    def __init__(self) -> None:
        self.key = secrets.token_urlsafe(32)
        self.callers: set[asyncio.Queue[Notice]] = set()
        self.latest: Notice | None = None
        self.server: asyncio.Task[None] | None = None

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        notices: asyncio.Queue[Notice] = asyncio.Queue()
        with closing(writer), suppress(OSError, ValueError):
            if not hmac.compare_digest(
                (await asyncio.wait_for(reader.readline(), _KEY_SECONDS)).strip(), self.key.encode()
            ):
                return
            if self.server is None:
                self.server = asyncio.create_task(self.run_server())
            elif self.latest:
                notices.put_nowait(self.latest)
            self.callers.add(notices)
            try:
                while True:
                    notice = await notices.get()
                    writer.write(f"{notice.row()}\n".encode())
                    if not notice.status:
                        return await writer.drain()
            finally:
                self.callers.remove(notices)

    async def run_server(self) -> None:
        """The child lives as long as its stdin is open, so it never outlives this process."""
        pipe = asyncio.subprocess.PIPE
        command = (sys.executable, "-P", "-m", "switchboard.nodes.model.server")
        child = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
        assert child.stdin and child.stdout
        error = ""
        try:
            async for line in child.stdout:
                notice = Notice.model_validate_json(line)
                if not (error := notice.error):
                    self.tell(notice)
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                child.kill()
            raise
        finally:
            child.stdin.close()
            code = await child.wait()
        self.tell(
            Notice(
                error=error
                or f"The embedded model stopped with code {code}; it may not fit in memory. "
                "Choose a smaller one under [model] in config.toml, or an endpoint under [llm]."
            )
        )
        self.server = self.latest = None

    def tell(self, notice: Notice) -> None:
        self.latest = notice
        if text := notice.status or notice.error:
            print(text, flush=True)
        for caller in self.callers:
            caller.put_nowait(notice)


@asynccontextmanager
async def hosting() -> AsyncIterator[None]:
    """Offers the embedded model to the project's other processes."""
    host = Host()
    listener = await asyncio.start_server(host.answer, "127.0.0.1", 0)
    door = Door(port=listener.sockets[0].getsockname()[1], key=host.key)
    state_dir()
    write_atomic(door_file(), door.row().encode())
    try:
        yield
    finally:
        listener.close()
        door_file().unlink(missing_ok=True)
        if server := host.server:
            server.cancel()
            await asyncio.wait([server])
