"""Asking an action what it would change."""

import asyncio
from concurrent.futures import Executor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from switchboard.common.errors import StepError
from switchboard.common.protocol.messages import FlowMessage, Kind, Preview
from switchboard.common.sdk.context import Channel, Context
from switchboard.common.sdk.handlers import Handler
from switchboard.common.secrets.markers import redact
from switchboard.common.text import well_formed

UNSHOWN = Preview(state="unshown")  # stands for a preview that failed


async def preview(
    handler: Handler,
    arguments: dict[str, Any],
    message: FlowMessage,
    channel: Channel,
    threads: Executor | None = None,
) -> Preview:
    if handler.preview is None:
        return Preview()
    context = Context(message, _Silent(channel.remote, channel.variables))
    if handler.preview.blocking:
        loop = asyncio.get_running_loop()
        result = await loop.run_in_executor(
            threads, copy_context().run, handler.preview.call, arguments, context
        )
    else:
        result = await handler.preview.call(arguments, context)
    if not isinstance(result, Preview | str | None):
        raise StepError(f"A preview returns a diff as text, or a Preview, not {type(result).__name__}.")
    described = result if isinstance(result, Preview) else Preview(diff=result)
    diff = well_formed(redact(described.diff)) if described.diff else None
    return described.model_copy(update={"diff": diff})


@dataclass
class _Silent:
    """The step has not started, so its preview cannot speak for it."""

    remote: bool
    variables: dict[str, str]

    def say(self, step: FlowMessage, kind: Kind, text: str) -> None:
        pass

    async def request(self, step: FlowMessage, kind: Kind, ref: str, payload: Any) -> FlowMessage:
        raise StepError(f"A preview only looks, so it cannot use `{kind}`. Do that in the action.")
