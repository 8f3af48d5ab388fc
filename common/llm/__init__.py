"""The one model client."""

from switchboard.common.llm.client import LLM
from switchboard.common.llm.exchange import Completion, Message, ToolCall
from switchboard.common.llm.prompts import Prompts
from switchboard.common.llm.replies import find_json
from switchboard.common.llm.tokens import count_tokens, first_part, fit_text, fit_together

__all__ = [
    "LLM",
    "Completion",
    "Message",
    "Prompts",
    "ToolCall",
    "count_tokens",
    "find_json",
    "first_part",
    "fit_text",
    "fit_together",
]
