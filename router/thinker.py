"""Runs the router's model calls beside its loop, so that none of them holds up another run."""

import asyncio
import traceback
from collections.abc import Callable
from typing import Any

from common.config import load_config
from common.errors import SwitchboardError, describe
from common.llm import LLM
from common.markers import redact
from common.protocol import Usage
from router import thoughts
from router.plan import Step
from router.planner import Planner, is_answer
from router.scheduler import Scheduler
from router.scope import Scope


class Thinker:
    def __init__(self, wake: Callable[[], None]) -> None:
        self.wake = wake
        self.jobs: dict[str, set[asyncio.Task[None]]] = {}

    def start(self, run: Scheduler, phase: str, step_id: str | None) -> None:
        jobs = self.jobs.setdefault(run.id, set())
        jobs.add(job := asyncio.create_task(self._think(run, phase, step_id)))
        job.add_done_callback(jobs.discard)

    def stop(self, run_id: str) -> None:
        for job in self.jobs.pop(run_id, set()) - {asyncio.current_task()}:
            job.cancel()

    async def _think(self, run: Scheduler, phase: str, step_id: str | None) -> None:
        usage, value, error = Usage(), None, None
        try:
            value = await self._ask(run, phase, step_id, usage)
        except Exception as failure:
            if not isinstance(failure, SwitchboardError):
                traceback.print_exc()
            error = redact(describe(failure))
        if run.thinking.get(step_id) == phase:
            thoughts.conclude(run, step_id, value, error, usage)
            self.wake()

    async def _ask(self, run: Scheduler, phase: str, step_id: str | None, usage: Usage) -> Any:
        def emit(status: str, **fields: Any) -> None:
            if run.thinking.get(step_id) == phase:
                run.emit(status, **fields)
                self.wake()

        def on_step(step: Step) -> None:
            emit("planned", steps=thoughts.checked(run, [step]))

        situation = thoughts.situation(run)
        if phase == "answer" and is_answer(situation):
            return situation.steps[-1].result
        llm = LLM(load_config().llm("router"), usage, on_status=lambda text: emit("log", message=text))
        planner = Planner(llm, situation)
        match phase:
            case "plan":
                return await planner.plan(on_step)
            case "compose":
                state = run.steps[step_id or ""]
                return await planner.compose(state.step, Scope(run, state))
            case "patch":
                return thoughts.checked(run, await planner.patch(run.steps[step_id or ""].step))
            case "replan":
                return thoughts.checked(run, await planner.replan())
            case "judge":
                return await planner.judge()
        if run.draft:
            emit("answer", output="", restart=True)
        return await planner.answer(lambda text: emit("answer", output=text))
