"""Runs the router's model calls beside its loop, so that none of them holds up another run."""

import asyncio
import traceback
from typing import Any, assert_never

from switchboard.common.config.settings import load_config
from switchboard.common.errors import SwitchboardError, describe
from switchboard.common.llm import LLM
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import Usage
from switchboard.common.protocol.plan import Step
from switchboard.common.protocol.views import Phase
from switchboard.common.secrets.markers import redact
from switchboard.router.journal.preferences import Preferences
from switchboard.router.plan.catalog import Catalog
from switchboard.router.planner import Planner, is_answer
from switchboard.router.planner.context import Outcome, Situation
from switchboard.router.run import model_replies, shared_state
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.scope import Scope
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState


class ModelCalls:
    def __init__(self, catalog: Catalog, preferences: Preferences, wake: asyncio.Event) -> None:
        self._catalog = catalog
        self._preferences = preferences
        self._wake = wake
        self._jobs: dict[str, set[asyncio.Task[None]]] = {}  # by run

    def start(self, scheduler: Scheduler, phase: Phase, step_id: str | None) -> None:
        jobs = self._jobs.setdefault(scheduler.run.id, set())
        jobs.add(job := asyncio.create_task(self._think(scheduler, phase, step_id)))
        job.add_done_callback(jobs.discard)

    def stop(self, run_id: str) -> None:
        for job in self._jobs.pop(run_id, set()) - {asyncio.current_task()}:
            job.cancel()

    async def _think(self, scheduler: Scheduler, phase: Phase, step_id: str | None) -> None:
        usage, value, error = Usage(), None, None
        try:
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

        def checked(steps: list[Step]) -> list[Step]:
            return model_replies.checked(run, steps, self._catalog)

        situation = self._situation(run)
        if phase == "answer" and is_answer(situation):
            return situation.steps[-1].result
        llm = LLM(load_config().llm("router"), usage, on_status=lambda text: emit(e.Logged(text)))
        planner = Planner(llm, situation)
        match phase:
            case "plan":
                return await planner.plan(lambda step: emit(e.Planned(checked([step]))))
            case "compose":
                state = run.steps[step_id or ""]
                return await planner.compose(state.step, Scope(run, state))
            case "patch":
                return checked(await planner.patch(run.steps[step_id or ""].step))
            case "replan":
                return checked(await planner.replan())
            case "judge":
                return await planner.judge()
            case "answer":
                if run.draft:
                    emit(e.Drafted("", restart=True))
                return await planner.answer(lambda text: emit(e.Drafted(text)))
            case _:
                assert_never(phase)

    def _situation(self, run: Run) -> Situation:
        is_short_of_goal = run.thinking.get(None) == "replan" and run.rounds and not run.broken
        return Situation(
            spec=run.spec,
            catalog=self._catalog,
            steps=[_outcome(state) for state in run.plan],
            brief=shared_state.brief(shared_state.merge(run, run.plan)),
            preferences=self._preferences.for_prompt("router"),
            shortfall=run.rounds[-1]["message"] if is_short_of_goal else "",
            taken=frozenset(run.steps),
        )


def _outcome(state: StepState) -> Outcome:
    awaits_rerun = state.status == "pending" and state.error
    return Outcome(state.step, "failed" if awaits_rerun else state.status, state.result, state.error)
