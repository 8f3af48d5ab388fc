"""Serves the schedulers' steps with `sources` or `outputs`, and keeps their successes as events come."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from switchboard.common.errors import InputError
from switchboard.common.files import globs
from switchboard.common.files.store import Store
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import Stamp, Tracked
from switchboard.router.dispatch.dispatcher import Dispatcher
from switchboard.router.journal.makers import Makers
from switchboard.router.journal.successes import Successes
from switchboard.router.journal.writer import Journal
from switchboard.router.node.checks import Checks, Inquiry
from switchboard.router.node.claims import Claims
from switchboard.router.node.reliances import Reliances
from switchboard.router.run import freshness
from switchboard.router.run.file_uses import FileUses
from switchboard.router.run.ports import Ports, Verdict
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState
from switchboard.router.run.upstream import Upstream


class Incremental:
    def __init__(
        self,
        journal: Journal,
        dispatcher: Dispatcher,
        ports: Ports,
        wake: asyncio.Event,
        on_fault: Callable[[Scheduler, Exception], None],
    ) -> None:
        self.successes = Successes(journal)
        self.checks = Checks(self.successes, dispatcher, wake)
        self._ports = ports
        self._wake = wake
        self._on_fault = on_fault
        self._makers = Makers(journal, lambda: self.successes.salt)
        self._claims = Claims()
        self._reliances = Reliances()
        self._remade = WeakKeyDictionary[Run, dict[StepState, str]]()  # once its reliances are in place
        self._upstreams: dict[Run, Upstream] = {}
        self._uses: dict[Run, FileUses] = {}
        self._gathered: dict[
            StepState, list[StepState]
        ] = {}  # for a check, by the step that they are items of
        self._offered: tuple[StepState, Stamp | None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def check(self, scheduler: Scheduler, state: StepState) -> None:
        group = state.parent if state.item and state.parent else state
        if group not in self._gathered:
            self._tasks.add(task := asyncio.create_task(self._check(scheduler, group)))
            task.add_done_callback(self._tasks.discard)
        self._gathered.setdefault(group, []).append(state)
        self._uses_in(scheduler.run).note(state)

    def claim(self, scheduler: Scheduler, state: StepState) -> str:
        """The id of the run that is making or using the same outputs, if one is. Raises for a clash."""
        run = scheduler.run
        outputs = freshness.patterns(run, state, "outputs")
        paths = {self._path(run, each) for each in outputs}
        slot = freshness.slot(run, state, outputs, self.successes.salt)
        then = partial(self._check_when_free, scheduler, state)
        user = None if state.is_with_agent else self._reliances.obstacle(run, state, paths, then)
        holder = user or self._claims.take(run, state, {slot, *paths}, then)
        if clash := self._uses_in(run).clash(state):
            raise InputError(clash)
        return holder.id if holder else ""

    def adopt(self, scheduler: Scheduler) -> None:
        """Claims again what an earlier router's steps are still making."""
        for state in scheduler.run.steps.values():
            if state.step.is_incremental and state.is_with_agent:
                with suppress(InputError):
                    self.claim(scheduler, state)
        if scheduler.run.has_outputs and scheduler.run.status == "running":
            self.remade(scheduler.run)

    def remade(self, run: Run) -> dict[StepState, str]:
        """The steps whose outputs another run has replaced while this one rested, with that run's id."""
        if run in self._remade:
            return self._remade[run]
        makers, made = {}, {}
        for state in filter(_is_relied_on, run.steps.values()):
            for path, digest in self._made(run, state).items():
                makers[path], made[path] = state, digest
        replaced = self._makers.replaced(run.id, made)
        replaced |= {path: holder.id for path in made if (holder := self._claims.other(run, path))}
        remade = {makers[path]: other for path, other in replaced.items()}
        if run.ended is None:
            self._remade[run] = remade
            self._reliances.add(run, made.keys() - replaced.keys())
        return remade

    def tracked(self, run: Run, state: StepState, input: Any, told: dict[str, Any]) -> Tracked:
        tracked = freshness.tracked(run, state, input, told, self._upstream(run))
        if not run.spec.force and (last := self.successes.last([tracked.slot]).get(tracked.slot)):
            tracked.last = last.stamp
        return tracked

    def offer(self, state: StepState, stamp: Stamp | None) -> None:
        """Comes just before the step ends. The stamp is kept if that end is a success."""
        self._offered = (state, stamp)

    def note(self, run: Run, event: e.Event) -> None:
        if isinstance(event, (e.Started, e.StepEnd, e.Waiting)):
            if (state := run.steps[event.step_id]).step.is_incremental:
                self._note_step(run, state, event)
        elif isinstance(event, e.Accepted) and not run.spec.forked_from:
            self._remade[run] = {}
        elif isinstance(event, (e.Paused, e.Finished)):
            self._upstreams.pop(run, None)
            self._remade.pop(run, None)
            self._reliances.release(run)
            if isinstance(event, e.Finished):
                self._uses.pop(run, None)
            holders = self._claims.holders_in(run)
            self._claims.release(
                run, [each for each in holders if not (run.holds(each) and each.is_with_agent)]
            )
        elif isinstance(event, e.Reset) and event.why != "retries":  # any new definition comes with one
            self._upstreams.pop(run, None)

    def _note_step(self, run: Run, state: StepState, event: e.Started | e.StepEnd | e.Waiting) -> None:
        if isinstance(event, e.Started):  # in the same commit, so a step that is killed has no success
            outputs = freshness.patterns(run, state, "outputs")
            self._makers.note(run.id, {self._path(run, each): "" for each in outputs})
            return self.successes.forget(freshness.slot(run, state, outputs, self.successes.salt))
        offered, self._offered = self._offered, None
        stamp = offered[1] if offered and offered[0] is state else None
        if isinstance(event, e.Completed) and stamp and not _may_be_patchwork(state):
            agents = self._ports.catalog.agents
            stamp.called |= {name: agents[name].revision if name in agents else "" for name in _called(state)}
            self.successes.keep(run.id, run.seq, stamp)
        if isinstance(event, e.Completed):
            self._makers.note(run.id, made := self._made(run, state))
            if _is_relied_on(state):
                self._reliances.add(run, made)
        if not state.is_with_agent:
            self._claims.release(run, [state])

    def _path(self, run: Run, output: str) -> str:
        return os.path.normpath(os.path.join(self._ports.workspace(run), globs.literal(output) or output))

    def _made(self, run: Run, state: StepState) -> dict[str, str]:
        """A digest of each of a step's outputs, by path."""
        return {self._path(run, output): digest for output, digest in (state.made or {}).items() if output}

    def _check_when_free(self, scheduler: Scheduler, state: StepState) -> None:
        if scheduler.run.holds(state) and state.status == "pending":
            self.check(scheduler, state)

    async def _check(self, scheduler: Scheduler, group: StepState) -> None:
        def take(state: StepState, verdict: Verdict) -> None:
            if not verdict.why and (clash := uses.clash(state, is_cached=True)):
                verdict = Verdict(clash)  # it goes on to its claim, and fails there
            outputs = filter(None, verdict.report.made) if verdict.report else ()
            if any(self._claims.other(run, self._path(run, each)) for each in outputs):
                verdict = Verdict("another run is about to make it anew")
            for sha256 in verdict.files:  # before the event that names them
                Store(verdict.origin).share(sha256, Store(run.id))
            self.offer(state, verdict.stamp)
            scheduler.take_verdict(state, verdict)
            self._offered = None

        run, states = scheduler.run, self._gathered.pop(group)
        try:
            if run.ended is None:
                uses = self._uses_in(run)
                await self.checks.judge(Inquiry(run, states, self._ports, self._upstream(run), take))
        except Exception as error:
            self._on_fault(scheduler, error)
            self._wake.set()

    def _uses_in(self, run: Run) -> FileUses:
        if run not in self._uses:
            self._uses[run] = FileUses(run, self._ports.workspace(run), os.path.isdir)
        return self._uses[run]

    def _upstream(self, run: Run) -> Upstream:
        if run not in self._upstreams:
            self._upstreams[run] = Upstream(run, self.successes.salt)
        return self._upstreams[run]


def _is_relied_on(state: StepState) -> bool:
    """Whether it has made outputs, and other steps come after it."""
    has_made = state.status == "succeeded" and state.made and state.step.outputs
    return bool(has_made) and any(each.dependents for each in state.lineage())


def _may_be_patchwork(state: StepState) -> bool:
    """An attempt that goes on from an earlier one may use work that was done on other sources."""
    return "lost" in state.resets or (state.attempts > 1 and bool(state.children))


def _called(state: StepState) -> Iterator[str]:
    for child in state.children:
        yield child.step.agent
        yield from _called(child)
