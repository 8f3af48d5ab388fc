"""Holds the open runs. Each turn advances them, commits their events, and only then sends anything."""

import asyncio
import sqlite3
import sys
import time
import traceback
from collections import deque
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from switchboard.common import limits
from switchboard.common.errors import InputError, describe
from switchboard.common.link import Link
from switchboard.common.paths import state_dir, workspace_path
from switchboard.common.protocol.commands import Reply
from switchboard.common.protocol.messages import WorkflowLog
from switchboard.common.secrets.markers import holds_secret, redact_value
from switchboard.router.dispatch.dispatcher import Dispatcher
from switchboard.router.dispatch.registry import Registry
from switchboard.router.journal.damage import Damaged
from switchboard.router.journal.mirrors import write_mirrors
from switchboard.router.journal.preferences import Preferences
from switchboard.router.journal.vault import without_secret
from switchboard.router.journal.views import run_view, title
from switchboard.router.journal.writer import Journal
from switchboard.router.node.file_search import matching_files
from switchboard.router.node.model_calls import Thinker
from switchboard.router.node.restart import restart_node
from switchboard.router.run.live import LiveRun
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

_GATHER_SECONDS = 0.025
_RECENT_RUNS = 50
_MIRROR_SECONDS = 0.02  # of an idle tick
_MIRROR_DELAY_SECONDS = 0.5


class Hub:
    def __init__(self, link: Link, project: Path, timeout: float) -> None:
        self.link = link
        self.loop = asyncio.get_running_loop()
        self.project = project
        self.folder = state_dir(project) / "runs"
        self.journal = Journal(project, link.dataflow_id)
        self.registry = Registry(link.inputs, link.outputs, self.journal)
        self.catalog = self.registry.catalog
        self.dispatcher = Dispatcher(self.registry, timeout, lambda node: restart_node(link, node))
        self.thinker = Thinker(self.wake)
        self.memory = Preferences(self.journal)
        self.runs: dict[str, Scheduler] = {}
        self.environments: dict[str, dict[str, str]] = {}  # of the runs' callers
        self.searches: set[asyncio.Task[None]] = set()
        self.watchers: dict[str, list[str]] = {}  # the commands to answer when a run ends or waits
        self.settled: dict[str, Scheduler] = {}  # since the last commit
        self.unmirrored: dict[str, tuple[float, Scheduler]] = {}
        self.ticked, self.offset_at_tick = time.monotonic(), 0
        self.replies: list[str] = []
        self.promises: list[str] = []  # replies that report a change, and so wait for its commit
        self.broadcast: list[str] = []
        self.recent = deque(
            ((r["title"], r["status"] == "failed") for r in self.journal.runs(limit=_RECENT_RUNS)),
            _RECENT_RUNS,
        )
        self.fault: str | None = None  # why the journal cannot be written
        self.damaged = False  # and waiting will not mend that
        self.awake = self.gathering = False

    def load(self, id: str) -> Scheduler:
        """A run from the journal. One that is open carries on from where it was."""
        run = Scheduler(id, self, self.journal.exact_events(id))
        if run.spec.has_environment and (environment := self.journal.vault.environment(id)) is not None:
            self.environments[id] = environment
        if run.ended is None:
            self.runs[id] = run
            self.dispatcher.adopt(run)
            for step_id, phase in run.thinking.items():
                self.thinker.start(run, phase, step_id)
            self.dispatcher.touched[run] = None
            self.journal.write("UPDATE runs SET dataflow = ? WHERE id = ?", self.link.dataflow_id, id)
        return run

    def wake(self) -> None:
        if not self.awake:
            self.awake = True
            self.loop.call_soon(self.turn)

    def turn(self) -> None:
        self.awake = False
        touched = self.dispatcher.touched
        if self.fault and not self.commit():
            return self.send_replies()
        self.dispatcher.pump()
        while touched:
            for run in list(touched):
                try:
                    run.advance()
                except Exception as error:
                    self.abort(run, error)
                del touched[run]
            self.dispatcher.pump()
        if not self.commit():
            return self.send_replies()
        for worker in self.registry.workers.values():
            if worker.outbox or worker.acks:
                self.link.send(worker.node, worker.take_rows())
        if self.settled:
            self._announce()
        self.replies, self.promises = self.replies + self.promises, []
        self.send_replies()
        if self.dispatcher.has_more:
            self.dispatcher.has_more = False
            self.wake()
        if self.broadcast and not self.gathering:
            self.gathering = True
            self.loop.call_later(_GATHER_SECONDS, self.send_status)

    def abort(self, run: Scheduler | None, error: Exception) -> None:
        """A fault of our own ends one run. Ending the router would only meet it again after the restart."""
        traceback.print_exception(error)
        if run and run.ended is None:
            run.finish("failed", error=f"Switchboard itself failed: {describe(error)}")

    def commit(self) -> bool:
        """While this fails, nothing is sent, so nothing happens that the journal does not hold."""
        try:
            self.broadcast += self.journal.commit()
        except sqlite3.Error as error:
            self.damaged = isinstance(error, Damaged)
            full = f"The journal cannot be written: {error}. Free some space, and the runs go on."
            fault = str(error) if self.damaged else full
            if fault != self.fault:
                print(fault, file=sys.stderr, flush=True)
            self.fault = fault
            if self.damaged:
                self._refuse_waiting()
            return False
        self.fault, self.damaged = None, False
        return True

    def _refuse_waiting(self) -> None:
        """The commands whose answers wait for a commit that will never come."""
        ids = [from_json(row)["id"] for row in self.promises]
        ids += [id for watching in self.watchers.values() for id in watching]
        self.promises, self.watchers = [], {}
        self.replies += [Reply(id=id, status=507, error=self.fault).row() for id in ids]

    def _announce(self) -> None:
        settled, self.settled = self.settled, {}
        for id, run in settled.items():
            if run.status != "running":
                self.unmirrored.pop(id, None)  # keeps them in the order that they are due
                self.unmirrored[id] = (time.monotonic() + _MIRROR_DELAY_SECONDS, run)
                if id not in self.watchers and self.broadcast:  # its client is waiting for the event
                    self.send_status()
                for command in self.watchers.pop(id, ()):
                    self.answer(Reply(id=command, run=id, result=run_view(run)))
                if run.ended is not None:
                    self.runs.pop(id, None)
                    self.environments.pop(id, None)

    def answer(self, reply: Reply) -> None:
        """A run too large for one message is left for the client to read from the journal."""
        row = reply.row()
        if holds_secret(row):
            run = self.runs.get(reply.run or "")
            names = {reply.id, *self.catalog.agents, *(run.names if run else ())}
            row = to_json(redact_value(from_json(row), names)).decode()
        (self.promises if reply.run or self.fault is None else self.replies).append(
            row if len(row) * 4 < limits.MESSAGE_BYTES else Reply(id=reply.id, run=reply.run).row()
        )

    def send_replies(self) -> None:
        rows, self.replies = self.replies, []
        if "reply" in self.link.outputs:
            self.link.send("reply", rows)

    def send_status(self) -> None:
        rows, self.broadcast, self.gathering = self.broadcast, [], False
        self.link.send("workflow_status", rows)

    def tick(self) -> None:
        last, now = self.ticked, time.monotonic()
        self.ticked = now
        if self.fault:  # nothing is sent meanwhile, so no step can be late
            self.dispatcher.postpone(now - last)
            return self.turn()
        self.registry.check(now)
        self.dispatcher.check(now)
        for run in [run for run in self.runs.values() if run.spec.max_seconds and run.ended is None]:
            run.overspent()
        self.turn()
        idle, self.offset_at_tick = self.offset_at_tick == self.journal.offset, self.journal.offset
        self.mirror(_MIRROR_SECONDS if idle else 0)
        if idle:
            self.journal.tidy()

    def mirror(self, seconds: float) -> None:
        """Mirrors are only copies, so they wait for an idle moment, though not for long."""
        now = time.monotonic()
        for id, (due, run) in list(self.unmirrored.items()):
            if due > now and time.monotonic() >= now + seconds:
                return
            write_mirrors(run, self.folder)
            del self.unmirrored[id]

    def scope_of_marks(self, run: Run, state: StepState) -> str:
        return without_secret(f"{run.spec.name or run.spec.file or title(run)}\n{state.step.agent}")

    def _on_finished(self, run: LiveRun) -> None:
        self.recent.appendleft((title(run), run.status == "failed"))
        for state in run.steps.values() if run.status == "succeeded" else ():
            for key in state.marks if state.status == "succeeded" else ():
                self.journal.write(
                    "INSERT OR IGNORE INTO marks VALUES (?, ?)",
                    self.scope_of_marks(run, state),
                    without_secret(key),
                )

    # The scheduler's ports.

    now = staticmethod(time.time)

    def record(self, run: Any, event: WorkflowLog) -> None:
        self.journal.append(run, event)
        self.dispatcher.touched[run] = None
        if event.step_id:
            return
        if event.status in ("finished", "paused"):
            self.settled[run.id] = run
        if event.status in ("finished", "stopping"):
            self.thinker.stop(run.id)
        if event.status == "finished":
            self._on_finished(run)

    def queue(self, run: Any, state: StepState, delay: float) -> None:
        if delay:
            self.loop.call_later(delay, self.queue, run, state, 0)
            self.loop.call_later(delay, self.wake)
        else:
            self.dispatcher.queue(run, state)

    def cancel(self, run: Any, state: StepState, reason: str) -> None:
        self.dispatcher.cancel(run, state, reason)

    def reply(self, run: Any, state: StepState, ref: str, result: Any, error: str | None) -> bool:
        return self.dispatcher.reply(state, ref, result, error)

    def think(self, run: Any, phase: str, step_id: str | None) -> None:
        self.thinker.start(run, phase, step_id)

    def find_files(self, run: Any, state: StepState, pattern: str) -> None:
        async def search() -> None:
            files: list[str] | InputError
            workspace, confined = self.workspace(run), state.step.author == "model"
            try:
                files = await asyncio.to_thread(matching_files, pattern, workspace, confined)
            except Exception as error:
                files = InputError(describe(error))
            run.found(state, pattern, files)
            self.dispatcher.touched[run] = None
            self.wake()

        self.searches.add(task := asyncio.create_task(search()))
        task.add_done_callback(self.searches.discard)

    def workspace(self, run: LiveRun) -> str:
        return workspace_path(run.spec.workspace)

    def environment(self, run: LiveRun) -> dict[str, str]:
        if run.id not in self.environments:
            raise InputError(
                f"This run's variables are no longer in {self.journal.vault.path}. Start it again."
            )
        return self.environments[run.id]

    def preferences(self, agent: str) -> list[str]:
        return self.memory.for_prompt(agent) if self.memory.all else []

    def recent_failures(self, run: Run) -> int:
        return self.recent.count((title(run), True))
