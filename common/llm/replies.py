"""Reading what a model wrote: without its thinking, and with JSON found wherever it stands."""

import codecs
import json
import math
import re
from collections.abc import Callable
from typing import Any

from switchboard.common import limits
from switchboard.common.errors import ModelError
from switchboard.common.llm.exchange import OnText, Request

_OPEN, _CLOSE = "<think>", "</think>"
_FENCE = re.compile(r"```(?:json)?[ \t]*\r?\n\s*(?=[\[{])", re.IGNORECASE)
# Models whose chat template writes the opening tag itself.
_OPENS_THINKING = re.compile(
    r"\br1\b|qwq|think|reason|qwen-?3\.[5-9]|glm-?(?:z1|4\.7|5)|minimax-m|nemotron|exaone-deep", re.IGNORECASE
)
_CALL_STARTS = ("{", "[{", "```json", "<tool_call>")
_STARTS = 50  # places to try, so that a page of braces costs little
_TOKEN_BYTES = 4  # about what a token holds, in any script


class LimitReached(Exception):
    """The model goes on past the visible text that its caller wants."""


def _no_constant(name: str) -> Any:
    raise ValueError(f"{name} is not a JSON value")


# Models put raw line breaks in strings.
DECODER = json.JSONDecoder(strict=False, parse_constant=_no_constant)


class Transcript:
    """Gathers a reply and passes its visible part on. Text is passed on once, however often it is retried."""

    def __init__(self, on_text: OnText | None, max_tokens: int | None = None) -> None:
        self.on_text = on_text
        self.max_bytes = max_tokens * _TOKEN_BYTES if max_tokens else math.inf
        self.shown: list[str] = []
        self.begin(hold_json=False)

    def begin(self, hold_json: bool, before_text: Callable[[], None] | None = None) -> None:
        """Starts an attempt. `hold_json` keeps back a reply that may turn out to be a tool call."""
        self.before_text = before_text
        self.written: list[str] = []  # with the thinking
        self.hold_json = hold_json
        self.head = ""  # text that is not yet known to be visible
        self.pieces: list[str] = []
        self.size = 0
        self.visible_bytes = 0
        self.joiner = codecs.getincrementaldecoder("utf-16-le")("replace")  # a chunk may end inside an emoji
        self.repeat = "".join(self.shown)
        self.muted = False

    def add(self, piece: str) -> None:
        piece = self.joiner.decode(piece.encode("utf-16-le", "surrogatepass"))
        self.written.append(piece)
        if piece and self.visible_bytes > self.max_bytes:
            raise LimitReached
        self.size += len(piece)
        if self.size > limits.REPLY_CHARS:
            raise ModelError(f"The model wrote over {limits.REPLY_CHARS:,} characters without ending.")
        if not self.pieces:
            self.head = (self.head + piece).lstrip()
            if self.head.startswith(_OPEN):
                _, closed, rest = self.head.partition(_CLOSE)
                self.head = rest.lstrip() if closed else _OPEN + self.head[len(_OPEN) :][-len(_CLOSE) :]
            if _OPEN.startswith(self.head) or self.head.startswith(_OPEN):
                return
            if self.before_text:
                self.before_text()
            piece, self.head = self.head, ""
            self.muted = self.hold_json and piece[0] in "{[`<"
        self.pieces.append(piece)
        self.visible_bytes += len(piece.encode())
        self.show(piece)

    def show(self, piece: str) -> None:
        same = min(len(piece), len(self.repeat))
        self.muted = self.muted or piece[:same] != self.repeat[:same]
        piece, self.repeat = piece[same:], self.repeat[same:]
        if piece and self.on_text and not self.muted:
            self.shown.append(piece)
            self.on_text(piece)

    def text(self) -> str:
        return "".join(self.pieces) or ("" if self.head.startswith(_OPEN) else self.head)

    def has_thought(self) -> bool:
        return "".join(self.written).lstrip().startswith(_OPEN)

    def finish(self, text: str) -> None:
        """Passes on what was kept back."""
        if self.on_text and text.startswith(shown := "".join(self.shown)) and text != shown:
            self.on_text(text[len(shown) :])


def after_unopened_thinking(text: str, request: Request, model: str) -> str:
    """Some chat templates open the block themselves, so only its end is in the reply.

    An answer may hold such a line too, so it counts only for such a model, or before the JSON that is due.
    """
    thought, closed, rest = text.partition(f"\n{_CLOSE}\n")
    if not closed or _OPEN in thought:
        return text
    rest = rest.lstrip()
    is_json_due = request.schema is not None or (bool(request.tools) and rest.startswith(_CALL_STARTS))
    is_before_json = is_json_due and not thought.startswith(_CALL_STARTS)
    return rest if is_before_json or _OPENS_THINKING.search(model) else text


def find_json(text: str) -> Any:
    """The JSON value that a reply is, or holds in a fence or among prose. Raises ValueError."""
    starts = [0, *(match.end() for match in _FENCE.finditer(text))]
    problem, passed = "there is no JSON in it", 0
    text_starts = (match.start() for match in re.finditer(r'\{\s*["}]|\[\s*[{"]', text))
    for index, start in zip(range(_STARTS), [*starts, *text_starts], strict=False):
        # What lies within a broken value is a part of it, and must not pass for the whole.
        if index >= len(starts) and start < passed:
            continue
        rest = text[start:].lstrip()
        try:
            value, end = DECODER.raw_decode(rest)
        except (ValueError, RecursionError) as error:
            if rest[:1] in ("{", "["):
                problem = f"its JSON is not valid: {error}"
                passed = max(passed, start + getattr(error, "pos", len(text)))
            continue
        if isinstance(value, dict | list) or not rest[end:].strip():
            return value
    raise ValueError(problem)
