"""Asks a model for a word, to see that it answers."""

import asyncio

from switchboard.common.config.settings import ModelSettings
from switchboard.common.llm import LLM
from switchboard.common.secrets.markers import redact
from switchboard.nodes.dataflow.waits import announced

_SILENT_SECONDS = 60
_WORD_TOKENS = 16  # of visible text; thinking is not bounded


def try_model(settings: ModelSettings) -> str:
    """Says which model answered, or raises ModelError. No fallback answers in its place."""
    timeout = settings.timeout if "timeout" in settings.model_fields_set else _SILENT_SECONDS
    llm = LLM(settings.model_copy(update={"retries": 0, "timeout": timeout, "fallback": []}))

    async def ask() -> int:
        await llm.chat([{"role": "user", "content": "Say OK."}], max_tokens=_WORD_TOKENS)
        return await llm.context_size()

    with announced(f"Waiting for the model, which may stay silent for {timeout:g} s."):
        context = asyncio.run(ask())
    where = redact(settings.url or settings.provider)
    return f"{settings.model or 'the one'} at {where} answers, with a context of {context:,} tokens"
