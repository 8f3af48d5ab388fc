"""Puts a run's files back, off the router's loop, and notes that in the journal."""

import asyncio
from collections.abc import Callable

from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import Undo
from switchboard.router.journal.writer import Journal
from switchboard.router.node.open_runs import OpenRuns

Answer = Callable[[object], None]  # takes the result, or the exception


class Undos:
    def __init__(self, journal: Journal, runs: OpenRuns, wake: asyncio.Event) -> None:
        self._journal = journal
        self._runs = runs
        self._wake = wake
        self._under_way: dict[str, tuple[str, asyncio.Task[None]]] = {}  # the command's id, by run

    def require_none(self, run: str) -> None:
        if run in self._under_way:
            raise InputError(f"Run {run} is being undone. Wait for that to end.", status=409)

    def start(self, command: Undo, run: str, answer: Answer) -> None:
        if run in self._under_way and self._under_way[run][0] == command.id:
            return  # sent again, and one answer serves both
        self.require_none(run)
        scheduler = self._runs.get(run)
        status = scheduler.run.status if scheduler else self._journal.status(run)
        if status in ("running", "waiting"):
            raise InputError(f"Run {run} is still {status}. Wait for its end, or cancel it.", status=409)
        self._under_way[run] = command.id, asyncio.create_task(self._undo(command, run, answer))

    async def _undo(self, command: Undo, run: str, answer: Answer) -> None:
        from switchboard.common.files.changes.ledger import Ledger
        from switchboard.common.undo import undo, undo_events

        ledger = Ledger()
        try:
            try:
                logs = self._journal.events(run)
                result = await asyncio.to_thread(undo, ledger, run, logs, command.id, command.version)
            finally:  # one that failed may have changed files too
                events = await asyncio.to_thread(undo_events, ledger, run)
                scheduler = self._runs.get(run) or self._runs.load(run)
                for event in events[scheduler.run.undos :]:
                    scheduler.emit(event)
            answer(result)
        except Exception as error:
            answer(error)
        finally:
            del self._under_way[run]
            self._wake.set()
