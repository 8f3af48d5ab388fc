"""A step whose agent died while it applied its changes ends as that attempt would have."""

import asyncio
from typing import Any

from switchboard.common.errors import StepError
from switchboard.common.protocol.messages import Action, FlowMessage, Report
from switchboard.common.sdk.context import Channel, Context
from switchboard.common.sdk.handlers import Handler


async def replay(message: FlowMessage, channel: Channel) -> Handler | None:
    """What stands in for the step's action. None if no lost attempt had begun to apply anything."""
    if message.context is None or not message.context.resumes:
        return None
    changes = Context(message, channel).changes
    if (record := await asyncio.to_thread(changes.applied_since, message.context.resumes)) is None:
        return None

    async def call(_input: Any, context: Context) -> Any:
        context.outcome = Report.model_validate(record.note["report"])
        if record.error:
            raise StepError(record.error, retryable=False)
        return record.note["result"]

    return Handler(Action(name="replay"), call)


async def tend_ledger(is_remote: bool) -> None:
    """Finishes what a crash interrupted, whether or not its step is ever sent again."""
    from switchboard.common.files.changes.ledger import Ledger
    from switchboard.common.sdk.changes import forget_old_remote_runs

    ledger = Ledger()
    await asyncio.to_thread(ledger.recover)
    if is_remote:
        await asyncio.to_thread(forget_old_remote_runs, ledger)
