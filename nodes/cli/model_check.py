"""Asks a model for a word, to see that it answers."""

import asyncio
import warnings

from switchboard.common.config.settings import ModelSettings
from switchboard.common.errors import ModelError
from switchboard.common.llm import LLM
from switchboard.common.secrets.markers import redact
from switchboard.nodes.dataflow.terminal import tell
from switchboard.nodes.dataflow.waits import announced

_SILENT_SECONDS = 60
_WORD_TOKENS = 16  # of visible text; thinking is not bounded


def try_model(settings: ModelSettings) -> str:
    """Says which model answered, or raises ModelError. No fallback answers in its place."""
    timeout = settings.timeout if "timeout" in settings.model_fields_set else _SILENT_SECONDS
    alone = settings.model_copy(update={"retries": 0, "timeout": timeout, "fallback": []})
    llm = LLM(alone, on_status=tell)
    name = redact(f"{settings.model or 'the one'} at {settings.url or settings.provider}")

    async def ask() -> int:
        reply = await llm.chat([{"role": "user", "content": "Say OK."}], max_tokens=_WORD_TOKENS)
        if not reply.text.strip():
            raise ModelError(f"{name} gave an empty reply. Check `model` under [llm] in config.toml.")
        return await llm.context_size()

    # The libraries' warnings are for their programmers.
    with (
        announced(f"Waiting for the model, which may stay silent for {timeout:g} s."),
        warnings.catch_warnings(action="ignore"),
    ):
        context = asyncio.run(ask())
    return f"{name} answers, with a context of {context:,} tokens"
