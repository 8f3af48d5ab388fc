"""`Client` for a coroutine. Each call is the same code, on a thread of its own."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from switchboard.common.protocol.messages import WorkflowLog
from switchboard.nodes.caller.client import Client
from switchboard.nodes.caller.connection import Folder
from switchboard.nodes.caller.outcomes import Run
from switchboard.nodes.dataflow.interruption import Interrupted, Interruption
from switchboard.nodes.dataflow.waits import PATIENCE_SECONDS

P = ParamSpec("P")
R = TypeVar("R")

_CALLS_AT_ONCE = 256  # each holds a connection, and a process may have only 1,024 open files
_THREADS = 10_000  # made as they are needed; the loop's own few would have runs wait for each other


def _awaitable(
    method: Callable[Concatenate[Client, P], R], is_long: bool = False
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, R]]:
    @wraps(method)
    async def twin(self: "AsyncClient", /, *args: P.args, **options: P.kwargs) -> R:
        async with self._long_calls if is_long and options.get("wait", True) else self._other_calls:
            return await self._on_thread(partial(method, self._client, *args, **options))

    return twin


class AsyncClient:
    """`Client`, with calls to await. Cancelling a task does what Ctrl-C does there."""

    def __init__(
        self,
        project: Folder | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        patience: float = PATIENCE_SECONDS,
    ) -> None:
        self._client = Client(project, url=url, token=token, patience=patience)
        self._threads = ThreadPoolExecutor(_THREADS, "switchboard")
        # Apart, so that an approval or a cancel never queues behind the runs that wait for it.
        self._long_calls = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._other_calls = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def __aenter__(self) -> Self:
        try:
            await self._on_thread(self._client.__enter__)
        except BaseException:  # a cancelled start may have got as far as a dataflow
            await self.close()
            raise
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self.close()

    close = _awaitable(Client.close)
    ask = _awaitable(Client.ask, is_long=True)
    run = _awaitable(Client.run, is_long=True)
    dry_run = _awaitable(Client.dry_run)
    get = _awaitable(Client.get)
    wait = _awaitable(Client.wait, is_long=True)
    runs = _awaitable(Client.runs)
    diff = _awaitable(Client.diff)
    approve = _awaitable(Client.approve)
    reject = _awaitable(Client.reject)
    reply = _awaitable(Client.reply)
    cancel = _awaitable(Client.cancel)
    retry = _awaitable(Client.retry)
    changes = _awaitable(Client.changes)
    undo = _awaitable(Client.undo)

    async def events(self, run: Run[Any] | str, after: int = 0) -> AsyncGenerator[WorkflowLog, None]:
        """As `Client.events`."""
        events = self._client.events(run, after)
        while event := await self._on_thread(partial(next, events, None)):
            yield event

    async def _on_thread(self, call: Callable[[], R]) -> R:
        interruption = Interruption()
        outcome = asyncio.get_running_loop().run_in_executor(self._threads, interruption.around, call)
        try:
            return await asyncio.shield(outcome)
        except asyncio.CancelledError:
            interruption.trigger()
            with suppress(Interrupted, Exception):  # the cancellation is what the caller needs to hear
                await asyncio.shield(outcome)
            raise
