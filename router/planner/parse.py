"""Takes the steps out of a reply while it is still being written."""

import re
from collections.abc import Callable
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.llm import Completion, find_json
from switchboard.common.llm.replies import DECODER

_START = re.compile(r'\{\s*"steps"\s*:\s*\[')
_BETWEEN = re.compile(r"[\s,]*")
_LISTS = ("steps", "plan", "calls", "tool_calls", "actions")
_NAMES = ("do", "agent", "action", "name", "tool")


class StepReader:
    def __init__(self, on_step: Callable[[Any], None]) -> None:
        self.on_step = on_step
        self.text = ""
        self.position = 0  # of the next step, once the list has begun
        self.count = 0

    def feed(self, piece: str) -> None:
        self.text += piece
        if "}" not in piece:
            return
        if not self.position:
            # A draft within a model's thinking is no plan, so only a reply that starts as one streams.
            start = _START.search(self.text, 0, 200)
            if not start or self.text[: start.start()].strip() not in ("", "```", "```json"):
                return
            self.position = start.end()
        while True:
            start = _BETWEEN.match(self.text, self.position)
            try:
                step, self.position = DECODER.raw_decode(self.text, start.end() if start else 0)
            except (ValueError, RecursionError):
                return
            self.count += 1
            self.on_step(step)

    def finish(self, reply: Completion) -> None:
        """Reads what could not be streamed. Raises InputError unless the reply was a whole plan."""
        if self.count and not reply.text.startswith(self.text):
            raise InputError("the reply broke off.")
        if self.count and self.text[self.position :].lstrip(", \t\r\n").startswith("]"):
            return
        try:
            value = find_json(reply.text)
        except ValueError as error:
            raise InputError(
                "it was cut off by the token limit." if reply.truncated else f"{error}."
            ) from None
        for step in _steps(value)[self.count :]:
            self.on_step(step)


def _steps(value: Any) -> list[Any]:
    """The list of steps, in the shapes that models choose when no schema holds them."""
    if isinstance(value, list):
        return value
    if isinstance(value, dict):
        steps = next((value[name] for name in _LISTS if isinstance(value.get(name), list)), None)
        if not steps and isinstance(value.get("answer"), str):
            return [{"do": "reply", "text": value["answer"]}]
        if steps is not None:
            return list(steps)
        if any(name in value for name in _NAMES):
            return [value]
    raise InputError('it has no "steps" list.')
