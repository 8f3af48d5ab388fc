"""`when` and `until`. A condition is parsed before its references are filled, so a result is never syntax."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from common import limits
from common.errors import InputError
from common.text import as_text, clip
from router.templates import Lookup, render

Condition = Callable[[Lookup], Any]

_REFERENCE = r"\{\{[^{}]*\}\}"
_TOKEN = re.compile(rf"""'[^']*'|"[^"]*"|[=!<>]=|[<>()]|(?:{_REFERENCE}|[^\s()<>=!'"])+|\S""")
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_WORDS = ("and", "or", "not", "contains", "==", "!=", "(", ")", "=", "!", "'", '"', *_ORDER)
_HELP = "Use ==, !=, <, >, contains, not, and, or; put text with spaces in quotes."


def parse(text: str) -> Condition:
    parser = _Parser(text)
    condition = parser.either(0)
    if parser.tokens:
        raise parser.error()
    return condition


def holds(text: str, lookup: Lookup) -> bool:
    return _true(parse(text)(lookup))


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[str] = _TOKEN.findall(text)[::-1]

    def error(self) -> InputError:
        found = f"unexpected '{self.tokens[-1]}'" if self.tokens else "a value is missing"
        return InputError(f"{found} in the condition `{clip(self.text, 200)}`. {_HELP}")

    def take(self, *words: str) -> str:
        return self.tokens.pop().lower() if self.tokens and self.tokens[-1].lower() in words else ""

    def either(self, depth: int) -> Condition:
        options = [[self.single(depth)]]
        while word := self.take("and", "or"):
            if word == "or":
                options.append([])
            options[-1].append(self.single(depth))
        return lambda lookup: any(all(_true(part(lookup)) for part in parts) for parts in options)

    def single(self, depth: int) -> Condition:
        if depth > limits.NESTING:
            raise InputError(f"the condition nests deeper than the limit of {limits.NESTING}.")
        if self.take("not"):
            inner = self.single(depth + 1)
            return lambda lookup: not _true(inner(lookup))
        if self.take("("):
            inner = self.either(depth + 1)
            if not self.take(")"):
                raise self.error()
            return inner
        left = self.value()
        negated = bool(self.take("not"))
        word = self.take("contains") if negated else self.take("contains", "==", "!=", *_ORDER)
        if not word and negated:
            raise self.error()
        if not word:
            return left
        right = self.value()
        return lambda lookup: _compare(left(lookup), word, right(lookup)) != negated

    def value(self) -> Condition:
        if not self.tokens or self.tokens[-1].lower() in _WORDS:
            raise self.error()
        token = self.tokens.pop()
        text = token[1:-1] if token[0] in "'\"" else None if token == "null" else token
        return lambda lookup: render(text, lookup)


def _compare(left: Any, word: str, right: Any) -> bool:
    if word == "contains":
        if isinstance(left, list):
            return any(_plain(item) == _plain(right) for item in left)
        return as_text(right) in as_text(left)
    left, right = _plain(left), _plain(right)
    if word in ("==", "!="):
        return bool(left == right) == (word == "==")
    for side in (side for side in (left, right) if isinstance(side, str)):
        raise InputError(f"{word} compares numbers, and '{clip(side, 80)}' is not one.")
    return bool(_ORDER[word](left, right))


def _plain(value: Any) -> str | float:
    """A value as people compare it: `3`, `"3"` and a printed `3\\n` are equal."""
    text = as_text(value).strip()
    with suppress(ValueError):
        if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text):
            return float(text) if "." in text else int(text)
    return text.lower() if text in ("True", "False") else text


def _true(value: Any) -> bool:
    return as_text(value).strip().lower() not in ("", "false", "no", "0", "0.0", "null", "[]", "{}")
