"""The router's turn: advance the runs, commit their events, and then send what follows from them.

Only a step that needs no record is sent first, so that its agent works during the commit.
"""

import asyncio
import time

from switchboard.common.link import Link
from switchboard.router.dispatch.dispatcher import Dispatcher
from switchboard.router.journal.mirrors import Mirrors
from switchboard.router.journal.writer import Journal
from switchboard.router.node.open_runs import OpenRuns
from switchboard.router.node.replies import Replies


class Loop:
    def __init__(
        self,
        link: Link,
        journal: Journal,
        dispatcher: Dispatcher,
        runs: OpenRuns,
        replies: Replies,
        mirrors: Mirrors,
        wake: asyncio.Event,
    ) -> None:
        self._link = link
        self._journal = journal
        self._dispatcher = dispatcher
        self._runs = runs
        self._replies = replies
        self._mirrors = mirrors
        self._wake = wake
        self._ticked = time.monotonic()
        self._offset_at_tick = 0

    async def turn_when_woken(self) -> None:
        while await self._wake.wait():
            self.turn()
            await asyncio.sleep(0)  # a turn may ask for another, and dora's events must get in between

    def turn(self, flush: bool = False) -> None:
        """While the journal cannot be written, the runs stand still, and nothing more is sent."""
        self._wake.clear()
        if not self._journal.fault or self._journal.try_commit():
            self._runs.advance(self._link.send)
            self._journal.try_commit()
        if fault := self._journal.fault:
            if self._journal.is_damaged:
                self._replies.break_promises(fault)
            return self._replies.send(committed=False)
        for node, rows in self._dispatcher.take_rows(flush):
            self._link.send(node, rows)
        self._replies.broadcast(self._journal.take_committed())
        for run in self._runs.take_settled():
            self._mirrors.add(run)
            self._replies.announce(run)
        self._replies.send(committed=True)
        if self._dispatcher.has_more:
            self._wake.set()

    def tick(self) -> None:
        """What time alone brings about."""
        last, self._ticked = self._ticked, time.monotonic()
        if self._journal.fault:  # nothing is sent meanwhile, so no step can be late
            self._dispatcher.postpone(self._ticked - last)
            return self.turn()
        self._dispatcher.heed_deadlines()
        self._runs.heed_time_budgets()
        self.turn(flush=True)
        is_idle = self._offset_at_tick == self._journal.offset
        self._offset_at_tick = self._journal.offset
        self._mirrors.write_due(is_idle)
        if is_idle:
            self._journal.tidy()

    def flush(self) -> None:
        """Does at once what would wait for an idle moment."""
        self.turn(flush=True)
        self._replies.send_events()
        self._mirrors.write_all()
