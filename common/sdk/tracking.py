"""The runtime's side of steps with `sources` or `outputs`. Files are read in threads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from switchboard.common.errors import InputError, StepError
from switchboard.common.protocol.messages import Finding, FlowMessage, Stamp, Tracked
from switchboard.common.sdk import stamps
from switchboard.common.sdk.context import Channel, Context
from switchboard.common.sdk.definition import Definition

T = TypeVar("T")


class Tracking:
    def __init__(self, definition: Definition, channel: Channel, threads: Executor) -> None:
        self._definition = definition
        self._channel = channel
        self._threads = threads
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # by run

    async def check(self, message: FlowMessage) -> list[Finding]:
        """A run's checks take turns, since threads that read many small files only fight for the GIL."""
        steps = [Tracked.model_validate_json(each) for each in message.input]
        around = self._around(Context(message, self._channel), steps[0])
        async with self._turns.setdefault(message.workflow_id, asyncio.Lock()):
            return await self._in_thread(lambda: [stamps.check(step, around) for step in steps])

    async def begin(self, step: Tracked, input: Any, ctx: Context) -> stamps.Stamper:
        around = self._around(ctx, step)
        return await self._in_thread(lambda: stamps.Stamper(step, input, around))

    async def finish(
        self, stamper: stamps.Stamper, ctx: Context, result: Any, asked_unseen: bool
    ) -> Stamp | None:
        """After the action has succeeded. None if its result may not stand in for a later one."""
        around, report = self._around(ctx, stamper.tracked), ctx.outcome
        try:
            stamp, report.made, flaw = await self._in_thread(
                lambda: stamper.finish(around, used_model=report.usage is not None)
            )
        except InputError as error:
            raise StepError(f"The step ran, but left out one of its {error}", result) from None
        if flaw:
            ctx.progress(f"\nWhile it ran, {flaw.rstrip('.')}, so it will run again next time.\n")
        depends_on_earlier_runs = asked_unseen or report.marks
        return None if flaw or depends_on_earlier_runs else stamp

    def _around(self, ctx: Context, step: Tracked) -> stamps.Surroundings:
        self._definition.note_imports()
        return stamps.Surroundings(self._definition, ctx, step.salt)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)
