"""The runs that have not ended, each with its scheduler. This is the world's side of their ports."""

import asyncio
import secrets
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from switchboard.common import limits
from switchboard.common.config.settings import learn_configured_secrets
from switchboard.common.errors import InputError, describe
from switchboard.common.paths import workspace_path
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import LogFields, Preview, Tracked
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.common.protocol.views import Forecast, Phase, RunStatus
from switchboard.common.secrets.known import hide_variables, without_ours
from switchboard.common.secrets.markers import redact
from switchboard.router.dispatch.dispatcher import Dispatcher
from switchboard.router.journal.preferences import Preferences
from switchboard.router.journal.views import title
from switchboard.router.journal.writer import Journal
from switchboard.router.node.dry_run import DryRun
from switchboard.router.node.file_search import FileSearches
from switchboard.router.node.incremental import Incremental
from switchboard.router.node.model_calls import ModelCalls
from switchboard.router.node.previews import Previews
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

_RECENT_RUNS = 50


class OpenRuns:
    def __init__(
        self,
        journal: Journal,
        dispatcher: Dispatcher,
        preferences: Preferences,
        previews: Previews,
        wake: asyncio.Event,
    ) -> None:
        self.catalog = dispatcher.catalog
        self._journal = journal
        self._dispatcher = dispatcher
        self._preferences = preferences
        self._previews = previews
        self._wake = wake
        self._model = ModelCalls(self.catalog, journal, preferences, wake)
        self._searches = FileSearches(wake)
        self.incremental = Incremental(journal, dispatcher, self, wake, abort)
        self._schedulers: dict[str, Scheduler] = {}
        self._environments: dict[str, dict[str, str]] = {}  # of the runs' callers
        self._touched: dict[str, None] = {}  # the runs that have something to advance on, in order
        self._settled: dict[str, Run] = {}  # those that have ended or paused since the last commit
        recent = [run for run in journal.runs(limit=_RECENT_RUNS) if not run["preview"]]
        self._recent = deque(((run["title"], run["status"] == "failed") for run in recent), _RECENT_RUNS)

    def get(self, id: str) -> Scheduler | None:
        return self._schedulers.get(id)

    def count(self) -> Counter[RunStatus]:
        return Counter(scheduler.run.status for scheduler in self._schedulers.values())

    def check_room(self) -> None:
        if len(self._schedulers) >= limits.OPEN_RUNS and self.count()["running"] >= limits.OPEN_RUNS:
            message = f"{limits.OPEN_RUNS:,} runs are running, which is the limit. Try again later."
            raise InputError(message, status=429)

    def begin(
        self, id: str, spec: RunSpec, steps: list[Step], environment: dict[str, str] | None = None
    ) -> Scheduler:
        self._meet_caller(id, spec, environment)
        if environment is not None:
            self._journal.vault.keep_environment(id, self._environments[id])
        scheduler = self._schedulers[id] = Scheduler(Run(id), self)
        scheduler.accept(spec, steps)
        return scheduler

    async def forecast(
        self, spec: RunSpec, steps: list[Step], environment: dict[str, str] | None
    ) -> list[Forecast]:
        id, incremental = f"dry-{secrets.token_hex(8)}", self.incremental
        self._meet_caller(id, spec, environment)
        try:
            return await DryRun(id, self, incremental.checks, incremental.successes.salt).forecast(
                spec, steps
            )
        finally:
            self._forget(id)

    def _meet_caller(self, id: str, spec: RunSpec, environment: dict[str, str] | None) -> None:
        if spec.workspace != ".":
            learn_configured_secrets(Path(workspace_path(spec.workspace)))
        if environment is not None:
            self._environments[id] = without_ours(environment)
            hide_variables(self._environments[id])

    def take_back(self, id: str) -> None:
        """For a run that could not be committed."""
        self._journal.discard(id)
        self._forget(id)

    def load(self, id: str) -> Scheduler:
        """A run from the journal. One that is open carries on from where it was."""
        run = self._journal.exact(id)
        scheduler = self._schedulers[id] = Scheduler(run, self)
        if run.spec.has_environment and (environment := self._journal.vault.environment(id)) is not None:
            self._environments[id] = environment
        if run.ended is None:
            self.incremental.adopt(scheduler)
            self._dispatcher.adopt(scheduler)
            for step_id, phase in run.thinking.items():
                self.think(run, phase, step_id)
            self._journal.claim(id)
        self.revisit(run)
        return scheduler

    def advance(self, send: Callable[[str, list[str]], None]) -> None:
        """Until no run has anything left to do at once. `send` gets the steps that need no commit first."""
        while True:
            for id in list(self._touched):
                scheduler = self._schedulers[id]
                try:
                    if id not in self._model.stopping:
                        scheduler.advance()
                except Exception as error:
                    abort(scheduler, error)
                del self._touched[id]
                if scheduler.run.ended is not None and id not in self._settled:
                    self._forget(id)  # it was only loaded to be looked at
            self._dispatcher.pump()
            for node, rows in self._dispatcher.take_early_rows():
                send(node, rows)
            if not self._touched:
                return

    def take_settled(self) -> list[Run]:
        """After a commit: the runs that have ended or wait. Those that have ended are let go."""
        if not self._settled:
            return []
        settled = [run for run in self._settled.values() if run.status != "running"]
        self._settled = {}
        for run in settled:
            if run.ended is not None:
                self._forget(run.id)
        return settled

    def heed_time_budgets(self) -> None:
        for scheduler in self._schedulers.values():
            if scheduler.run.spec.max_seconds and scheduler.run.ended is None:
                scheduler.heed_budgets()

    def failures_of(self, name: str) -> int:
        return self._recent.count((name, True))

    def _forget(self, id: str) -> None:
        for index in (self._schedulers, self._environments, self._touched):
            index.pop(id, None)

    # The schedulers' ports.

    now = staticmethod(time.time)

    def record(self, run: Run, event: e.Event, log: LogFields) -> None:
        self._journal.append(run, event, log)
        self.incremental.note(run, event)
        self._touched[run.id] = None
        if log["step_id"]:
            return
        if isinstance(event, (e.Finished, e.Paused)):
            self._settled[run.id] = run
        if isinstance(event, (e.Finished, e.Stopping)):
            self._model.stop(run, then=lambda: self.revisit(run))
        if isinstance(event, e.Finished) and not run.spec.plan_only:
            self._recent.appendleft((title(run), run.status == "failed"))

    def revisit(self, run: Run) -> None:
        if run.id in self._schedulers:
            self._touched[run.id] = None

    def queue(self, run: Run, state: StepState, delay: float) -> None:
        scheduler = self._schedulers[run.id]
        if delay:
            loop = asyncio.get_running_loop()
            loop.call_later(delay, self._dispatcher.queue, scheduler, state)
            loop.call_later(delay, self._wake.set)
        else:
            self._dispatcher.queue(scheduler, state)

    def cancel(self, run: Run, state: StepState, reason: str) -> None:
        self._dispatcher.cancel(self._schedulers[run.id], state, reason)

    def reply(self, state: StepState, ref: str, result: Any, error: str | None) -> bool:
        return self._dispatcher.reply(state, ref, result, error)

    def think(self, run: Run, phase: Phase, step_id: str | None) -> None:
        self._model.start(self._schedulers[run.id], phase, step_id)

    def find_files(self, run: Run, state: StepState, pattern: str) -> None:
        self._searches.start(self._schedulers[run.id], state, pattern)

    def check(self, run: Run, state: StepState) -> None:
        self.incremental.check(self._schedulers[run.id], state)

    def claim(self, run: Run, state: StepState) -> str:
        return self.incremental.claim(self._schedulers[run.id], state)

    def remade(self, run: Run) -> dict[StepState, str]:
        return self.incremental.remade(run)

    def tracked(self, run: Run, state: StepState, input: Any, told: dict[str, Any]) -> Tracked:
        return self.incremental.tracked(run, state, input, told)

    def preview(self, run: Run, state: StepState, then: Callable[[Preview | None], None]) -> None:
        self._previews.ask(run, state, self, then)

    def workspace(self, run: Run) -> str:
        return workspace_path(run.spec.workspace)

    def environment(self, run: Run) -> dict[str, str]:
        if run.id not in self._environments:
            raise InputError(
                f"This run's variables are no longer in {self._journal.vault.path}. Start it again."
            )
        return self._environments[run.id]

    def preferences(self, agent: str, with_planners: bool) -> list[str]:
        own = self._preferences.for_prompt(agent)
        return list(dict.fromkeys(own + self._preferences.given_to("router"))) if with_planners else own

    def remember(self, preference: str) -> None:
        self._preferences.state(["router"], redact(preference))

    def recent_failures(self, run: Run) -> int:
        return self.failures_of(title(run))


def abort(scheduler: Scheduler | None, error: Exception) -> None:
    """A fault of our own ends one run. Ending the router would only meet it again after the restart."""
    traceback.print_exception(error)
    if scheduler and scheduler.run.ended is None:
        scheduler.finish(e.Finished("failed", message=f"Switchboard itself failed: {describe(error)}"))
