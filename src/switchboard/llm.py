"""What an agent needs around `context.llm`: prompts, token budgets and replies."""

from switchboard.common.llm import (
    Completion,
    Message,
    Prompts,
    count_tokens,
    find_json,
    first_part,
    fit_text,
    fit_together,
)
from switchboard.common.llm.files import are_pictures, texts_of
from switchboard.common.values.origins import about_pasted_text

__all__ = [
    "Completion",
    "Message",
    "Prompts",
    "about_pasted_text",
    "are_pictures",
    "count_tokens",
    "find_json",
    "first_part",
    "fit_text",
    "fit_together",
    "texts_of",
]
