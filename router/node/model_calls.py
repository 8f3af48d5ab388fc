"""Runs the router's model calls beside its loop, so that none of them holds up another run."""

import asyncio
import traceback
from collections.abc import Callable
from typing import Any

from switchboard.common.config.settings import load_config
from switchboard.common.errors import SwitchboardError, describe
from switchboard.common.llm import LLM
from switchboard.common.protocol.messages import Usage
from switchboard.common.protocol.plan import Step
from switchboard.common.secrets.markers import redact
from switchboard.router.planner import Planner, is_answer
from switchboard.router.run import model_replies
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.scope import Scope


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
            model_replies.conclude(run, step_id, value, error, usage)
            self.wake()

    async def _ask(self, run: Scheduler, phase: str, step_id: str | None, usage: Usage) -> Any:
        def emit(status: str, **fields: Any) -> None:
            if run.thinking.get(step_id) == phase:
                run.emit(status, **fields)
                self.wake()

        def on_step(step: Step) -> None:
            emit("planned", steps=model_replies.checked(run, [step]))

        situation = model_replies.situation(run)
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
                return model_replies.checked(run, await planner.patch(run.steps[step_id or ""].step))
            case "replan":
                return model_replies.checked(run, await planner.replan())
            case "judge":
                return await planner.judge()
        if run.draft:
            emit("answer", output="", restart=True)
        return await planner.answer(lambda text: emit("answer", output=text))
