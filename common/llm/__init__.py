"""The one model client."""

from switchboard.common.llm.client import LLM
from switchboard.common.llm.exchange import Completion, Message, ToolCall
from switchboard.common.llm.replies import find_json
from switchboard.common.llm.tokens import count_tokens, fit_text

__all__ = ["LLM", "Completion", "Message", "ToolCall", "count_tokens", "find_json", "fit_text"]
