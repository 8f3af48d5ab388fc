"""Runs the router's model calls beside its loop, so that none of them holds up another run."""

import asyncio
import traceback
from collections.abc import Callable
from typing import Any, assert_never

from switchboard.common.config.settings import load_config, override
from switchboard.common.errors import SwitchboardError, describe
from switchboard.common.llm import LLM
from switchboard.common.protocol import events as e
from switchboard.common.protocol.calls import pack
from switchboard.common.protocol.messages import ModelCall, Usage
from switchboard.common.protocol.plan import Step, Turn
from switchboard.common.protocol.views import Phase
from switchboard.common.secrets.markers import redact
from switchboard.common.values.files import RunHolder, holding
from switchboard.router.journal.preferences import Preferences
from switchboard.router.journal.writer import Journal
from switchboard.router.node import attachments
from switchboard.router.node.settings import RouterSettings
from switchboard.router.node.situation import situation_of
from switchboard.router.node.spending import keep_call
from switchboard.router.plan.catalog import Catalog
from switchboard.router.plan.templates import render
from switchboard.router.planner import Planner
from switchboard.router.planner.shaping import shaped
from switchboard.router.run import model_replies
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.scope import Scope
from switchboard.router.run.state import Run
from switchboard.router.run.turns import Request


class ModelCalls:
    def __init__(
        self, catalog: Catalog, journal: Journal, preferences: Preferences, wake: asyncio.Event
    ) -> None:
        self._journal = journal
        self._catalog = catalog
        self._preferences = preferences
        self._wake = wake
        self._jobs: dict[str, dict[asyncio.Task[None], str | None]] = {}  # by run, with their steps
        self.stopping: dict[str, asyncio.Future[Any]] = {}  # by run, until its cancelled calls are kept

    def start(self, scheduler: Scheduler, phase: Phase, step_id: str | None) -> None:
        jobs = self._jobs.setdefault(scheduler.run.id, {})
        job = asyncio.create_task(self._think(scheduler, phase, step_id))
        jobs[job] = step_id
        job.add_done_callback(jobs.pop)

    def stop(self, run: Run, then: Callable[[], None]) -> None:
        """The calls that a run no longer waits for. A clean-up's go on."""
        run_id = run.id

        def stopped(_jobs: object) -> None:
            self.stopping.pop(run_id, None)
            then()
            self._wake.set()

        if run.ended is None:
            unwanted = [
                job for job, step_id in self._jobs.get(run_id, {}).items() if step_id not in run.thinking
            ]
        else:
            unwanted = list(self._jobs.pop(run_id, {}))
        if jobs := [job for job in unwanted if job is not asyncio.current_task()]:
            for job in jobs:
                job.cancel()
            self.stopping[run_id] = asyncio.gather(*jobs, return_exceptions=True)
            self.stopping[run_id].add_done_callback(stopped)

    async def _think(self, scheduler: Scheduler, phase: Phase, step_id: str | None) -> None:
        usage, value, error = Usage(), None, None
        try:
            with holding(RunHolder(scheduler.run.id)):
                value = await self._ask(scheduler, phase, step_id, usage)
        except Exception as failure:
            if not isinstance(failure, SwitchboardError):
                traceback.print_exc()
            error = redact(describe(failure))
        if scheduler.run.thinking.get(step_id) == phase:
            scheduler.take_thought(step_id, value, error, usage)
            self._wake.set()

    async def _ask(self, scheduler: Scheduler, phase: Phase, step_id: str | None, usage: Usage) -> Any:
        run = scheduler.run

        def emit(event: e.Event) -> None:
            if run.thinking.get(step_id) == phase:
                scheduler.emit(event)
                self._wake.set()

        def on_call(call: ModelCall) -> None:
            keep_call(self._journal, scheduler, pack(call, set()), step_id, None)
            self._wake.set()

        def checked(steps: list[Step], parent: str | None = None) -> list[Step]:
            return model_replies.checked(run, steps, self._catalog, parent)

        def on_step(step: Step) -> None:
            if request.turns_left > 0:
                emit(e.Planned(checked([step], step_id)))

        def on_text(text: str) -> None:
            is_restated = run.spec.result_schema is not None and not step_id
            if not (is_restated or attachments.is_blind_guess(situation, llm)):
                emit(e.Progressed(step_id, text) if step_id else e.Drafted(text))

        def withdraw() -> None:
            if run.draft and not step_id:
                emit(e.Drafted("", restart=True))

        async def in_form(turn: Turn) -> Turn:
            return await shaped(llm, situation, attachments.owning_up(turn, situation, llm))

        state = run.steps[step_id] if step_id else None
        request = Request(run, state if phase in ("plan", "answer") else None)
        if phase == "compose" and (caller := Scope(run, state).caller):
            request.steps = caller.children
        situation = situation_of(request, phase, self._catalog, self._preferences.for_prompt("router"))
        settings = load_config().llm("router")
        if request.owner and request.owner.step.model:
            settings = override(settings, {"model": render(request.owner.step.model, Scope(run, state))})
        llm = LLM(settings, usage, on_status=lambda text: emit(e.Logged(text)), on_call=on_call)
        llm.needs_pictures = False  # a step may see, or need only to move, what this model cannot
        if phase in ("plan", "answer") and not step_id:
            llm.attached = run.spec.attachments
        situation = await attachments.with_texts(situation, llm)
        planner = Planner(llm, situation, load_config().section("router", RouterSettings).briefing)
        match phase:
            case "plan":
                return await in_form(await planner.plan(on_step))
            case "compose":
                return await planner.compose(run.steps[step_id or ""].step, Scope(run, state))
            case "patch":
                return checked(await planner.patch(run.steps[step_id or ""].step))
            case "replan":
                return checked(await planner.replan())
            case "judge":
                return await planner.judge()
            case "answer":
                withdraw()
                return await in_form(await planner.go_on(on_step, on_text, withdraw))
            case _:
                assert_never(phase)
