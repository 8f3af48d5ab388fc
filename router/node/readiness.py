"""Whether the router takes commands and sends steps, and how it stands."""

from switchboard.common.locks import PAUSE, is_held
from switchboard.common.paths import is_temporary
from switchboard.common.protocol.views import Status
from switchboard.router.dispatch.dispatcher import Dispatcher
from switchboard.router.journal.writer import Journal
from switchboard.router.node.open_runs import OpenRuns


class Readiness:
    def __init__(self, journal: Journal, dispatcher: Dispatcher, runs: OpenRuns) -> None:
        self._journal = journal
        self._dispatcher = dispatcher
        self._runs = runs
        self._has_been_ready = False
        self._pause = f"pause {journal.dataflow}"  # outlasts this router, but not its dataflow
        self._is_paused_by_call = journal.has_command(self._pause)
        self.heed_pause()

    def is_ready(self) -> bool:
        """From the moment that every agent has registered, or has been given up on."""
        self._has_been_ready = self._has_been_ready or not self._dispatcher.awaited()
        return self._has_been_ready

    def pause(self, paused: bool) -> None:
        self._is_paused_by_call = paused
        if paused:
            self._journal.note_command(self._pause)
        else:
            self._journal.forget_command(self._pause)

    def heed_pause(self) -> None:
        """A command pauses by holding a lock, so that the pause ends with it."""
        self._dispatcher.paused = self._is_paused_by_call or is_held(self._journal.path.with_name(PAUSE))

    def status(self) -> Status:
        self.heed_pause()
        runs, agents = self._runs.count(), self._dispatcher.loads()
        awaited = set() if self.is_ready() else self._dispatcher.awaited()
        for agent in agents:
            if agent["id"] in awaited:
                agent["error"] = "it has not registered yet."
        return {
            "ready": self.is_ready() and not self._journal.is_damaged,
            "temporary": is_temporary(),
            "paused": self._dispatcher.paused,
            "dataflow": self._journal.dataflow,
            "error": str(self._journal.fault) if self._journal.fault else None,
            "running": runs["running"],
            "waiting": runs["waiting"],
            "in_flight": self._dispatcher.in_flight,
            "schedules": [],  # the client's to fill
            "agents": agents,
        }
