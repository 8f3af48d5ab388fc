"""Fixed replies, for trying a team or a pipeline without its real agents."""

import asyncio
from collections import Counter
from typing import Any

from pydantic import Field

from switchboard import Context, Prompt, StepError
from switchboard.agents.yaml.placeholders import check_names, fill
from switchboard.common.config.agent_file import AgentFile, Section
from switchboard.common.sdk.driver import Driver, Result

_REMEMBERED_RUNS = 10_000


class MockSettings(Section):
    reply: Any = "{{name}} did: {{task}}"
    replies: list[Any] = Field(default_factory=list)  # in turn within a run; the last one repeats
    error: str = ""
    delay: float = Field(0, ge=0)


class Mock(Driver):
    risk = "read"
    prose = True

    def __init__(self, file: AgentFile) -> None:
        super().__init__(file)
        self.config = self.settings(MockSettings)
        self.replies = self.config.replies or [self.config.reply]
        check_names(self.replies, ("name", "task"), ("driver_config",))
        self.turns: Counter[str] = Counter()

    async def execute(self, task: Prompt, ctx: Context) -> Result:
        reply = self.replies[min(self.turns[ctx.run_id], len(self.replies) - 1)]
        self.turns[ctx.run_id] += 1
        if len(self.turns) > _REMEMBERED_RUNS:
            del self.turns[next(iter(self.turns))]
        await asyncio.sleep(self.config.delay)
        if self.config.error:
            raise StepError(self.config.error)
        return Result(fill(reply, {"name": self.file.name, "task": task}))
