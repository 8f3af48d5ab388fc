"""The one model client."""

from common.llm.client import LLM
from common.llm.exchange import Completion, Message, ToolCall
from common.llm.replies import find_json
from common.llm.tokens import count_tokens, fit_text

__all__ = ["LLM", "Completion", "Message", "ToolCall", "count_tokens", "find_json", "fit_text"]
