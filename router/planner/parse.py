"""Takes the steps out of a reply while it is still being written."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.llm import Completion, find_json
from switchboard.common.llm.replies import DECODER

_START = re.compile(r'\{\s*"steps"\s*:\s*\[')
_PLAN_ALONE = re.compile(r'(?:```(?:json)?\s*)?\[?\s*\{\s*"(?:steps|do|more)"\s*:')
_HOLDS_PLAN = re.compile(r'"steps"\s*:\s*\[\s*\{\s*"do"')
_MORE = re.compile(r'"more"\s*:\s*true')
_DOUBTFUL = re.compile(r'\{\s*(?:"steps"|(?:"[a-z]*)?\Z)')
_DOUBTFUL_START = re.compile(rf"\A\s*[{{\[`]|{_DOUBTFUL.pattern}")
_MOST_STARTS = 20
_BETWEEN = re.compile(r"[\s,]*")
_LISTS = ("steps", "plan", "calls", "tool_calls", "actions")
_NAMES = ("do", "agent", "action", "name", "tool")


class StepReader:
    def __init__(self, on_step: Callable[[Any], None], may_be_answer: bool = False) -> None:
        self.on_step = on_step
        self.may_be_answer = may_be_answer  # and so have steps of another kind, as a recipe does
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
                step, end = DECODER.raw_decode(self.text, start.end() if start else 0)
            except (ValueError, RecursionError):
                return
            if self.may_be_answer and not self.count and not _is_step(step):
                return
            self.position = end
            self.count += 1
            self.on_step(step)

    def finish(self, reply: Completion) -> bool:
        """Reads what could not be streamed, and says whether more is to come. The plan must be whole."""
        if self.count and not reply.text.startswith(self.text):
            raise InputError("the reply broke off.")
        if self.count and self.text[self.position :].lstrip(", \t\r\n").startswith("]"):
            if _HOLDS_PLAN.search(self.text, self.position):
                raise InputError("it holds a second plan.")
            return bool(_MORE.search(self.text, self.position))
        try:
            value = find_json(reply.text)
        except ValueError as error:
            raise InputError(
                "it was cut off by the token limit." if reply.truncated else f"{error}."
            ) from None
        for step in _steps(value)[self.count :]:
            self.on_step(step)
        return isinstance(value, dict) and value.get("more") is True


class ProseReader:
    """Passes on a reply as it is written, up to where it may turn out to be a plan."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._shown = 0
        self._held = ""

    def feed(self, piece: str) -> None:
        self._held += piece
        is_start = not self._shown
        doubt = (_DOUBTFUL_START if is_start else _DOUBTFUL).search(self._held)
        end = doubt.start() if doubt else len(self._held)
        if self._held[:end].strip() or (end and not is_start):
            self._on_text(self._held[:end])
            self._shown, self._held = self._shown + end, self._held[end:]

    def finish(self, text: str) -> None:
        if text[self._shown :]:
            self._on_text(text[self._shown :])


def is_plan(text: str) -> bool:
    """Whether a reply is a plan, or ends with one. Raises if it may be an answer that only quotes one."""
    text = text.strip().removesuffix("```").rstrip()
    if _PLAN_ALONE.match(text):
        return not _is_data(text)
    for start in islice(_START.finditer(text), _MOST_STARTS):
        with suppress(ValueError, RecursionError):
            value, end = DECODER.raw_decode(text, start.start())
            if end == len(text) and all(isinstance(step, dict) and "do" in step for step in value["steps"]):
                return True
    if not _HOLDS_PLAN.search(text):
        return False
    if text.startswith(("{", "```")):
        return True
    raise InputError('it mixes prose with a plan. Write the plan alone, or give your answer with "reply".')


def _is_data(text: str) -> bool:
    """Such as a recipe."""
    with suppress(ValueError):
        value = find_json(text)
        steps = value.get("steps") if isinstance(value, dict) else None
        return bool(steps) and not (isinstance(steps, list) and any(map(_is_step, steps)))
    return False


def _is_step(value: Any) -> bool:
    return isinstance(value, dict) and any(name in value for name in _NAMES)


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
        if _is_step(value):
            return [value]
    raise InputError('it has no "steps" list.')
