"""What a call cost."""

from switchboard.common.config.settings import ModelSettings
from switchboard.common.protocol.messages import ModelCall


def cost_of(call: ModelCall, settings: ModelSettings) -> float | None:
    """In US dollars, or None if the price is unknown."""
    if prices := settings.prices:
        return (call.prompt_tokens * prices.input + call.completion_tokens * prices.output) / 1e6
    return None if settings.url else 0
