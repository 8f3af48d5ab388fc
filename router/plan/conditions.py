"""`when` and `until`. A condition is parsed before its references are filled, so a result is never syntax."""

import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.text import as_text, clip
from switchboard.common.values import scalars
from switchboard.router.plan.near_misses import respelled
from switchboard.router.plan.templates import Lookup, render, split

Condition = Callable[[Lookup], Any]

_REFERENCE = r"\{\{\s*\w[^{}]*\}\}"
_QUOTED = "|".join(f"{quote}(?:{_REFERENCE}|[^{quote}])*+{quote}" for quote in "'\"")
_TOKEN = re.compile(rf"""{_QUOTED}|[=!<>]=|[<>()]|(?:{_REFERENCE}|[^\s()<>=!'"])+|\S""")
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_WORDS = ("and", "or", "not", "contains", "==", "!=", "(", ")", "=", "!", "'", '"', *_ORDER)
_FALSE = ("", "false", "no", "n", "off", "none", "[]", "{}")
_TRUE = ("true", "yes", "y", "on")
_HELP = "Use ==, !=, <, >, contains, not, and, or; put text with spaces in quotes."


class _Quoted(str):
    """Text in quotes, which is compared as text."""


class _Bare(str):
    """A value without quotes or references, which may spell a number, a boolean or null."""


def parse(text: str) -> Condition:
    _check_braces(text)
    parser = _Parser(text)
    condition = parser.either(0)
    if parser.tokens:
        raise parser.error()
    for token in sorted(parser.constants, key=lambda token: respelled(token) is None):
        _check_constant(token)
    return condition


def holds(text: str, lookup: Lookup) -> bool:
    return _true(parse(text)(lookup))


def _check_braces(text: str) -> None:
    """Braces that are not filled would be text, and text is true."""
    parts = split(text)
    for part, following in zip(parts, [*parts[1:], ""], strict=True):
        if not isinstance(part, str):
            continue
        if unknown := re.search(r"\$?\{\{[^{}]*\}\}", part):
            raise _no_reference(unknown[0])
        if part.endswith("$") and not isinstance(following, str):
            raise InputError(f"a reference takes no $ before it. Write {following.text}.")


def _check_constant(token: str) -> None:
    """A test without references always ends the same way, so a word in it was meant to be one."""
    meaning = _meaning(token.strip("'\""))
    if isinstance(meaning, str) and meaning.lower() not in (*_TRUE, *_FALSE):
        raise _no_reference(token)


def _no_reference(text: str) -> InputError:
    spelling = respelled(text) or "{{params.NAME}} or {{step:ID.output}}"
    return InputError(f"`{clip(text, 80)}` in a condition is no reference. Write {spelling}.")


def _refers(token: str) -> bool:
    return len(split(token)) > 1


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[str] = _TOKEN.findall(text)[::-1]
        self.constants: list[str] = []  # the values of the tests that have no reference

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
        left = self.operand()
        negated = bool(self.take("not"))
        word = self.take("contains") if negated else self.take("contains", "==", "!=", *_ORDER)
        if not word and negated:
            raise self.error()
        if not word:
            if not _refers(left):
                self.constants.append(left)
            return lambda lookup: _value(left, lookup)
        right = self.operand()
        if not _refers(left) and not _refers(right):
            self.constants += [left, right]
        return lambda lookup: _compare(_value(left, lookup), word, _value(right, lookup)) != negated

    def operand(self) -> str:
        if not self.tokens or self.tokens[-1].lower() in _WORDS:
            raise self.error()
        return self.tokens.pop()


def _value(token: str, lookup: Lookup) -> Any:
    if token[0] in "'\"":
        return _Quoted(as_text(render(token[1:-1], lookup)))
    return render(token, lookup) if _refers(token) else _Bare(token)


def _compare(left: Any, word: str, right: Any) -> bool:
    if word == "contains":
        if isinstance(left, list):
            return any(_equal(item, right) for item in left)
        return as_text(right) in as_text(left)
    if word in ("==", "!="):
        return _equal(left, right) == (word == "==")
    return bool(_ORDER[word](_ordered(left, word), _ordered(right, word)))


def _ordered(value: Any, word: str) -> Decimal:
    if (number := scalars.number(text := as_text(value))) is None:
        raise InputError(f"{word} compares numbers, and '{clip(text.strip(), 80)}' is not one.")
    return number


def _equal(left: Any, right: Any) -> bool:
    """Two texts are compared as text. A number, a boolean or null asks the other side for one too."""
    sides = (left, right)
    quoted = any(isinstance(side, _Quoted) for side in sides)
    if quoted or all(isinstance(side, str) and not isinstance(side, _Bare) for side in sides):
        return as_text(left).strip() == as_text(right).strip()
    return _meaning(left) == _meaning(right)


def _meaning(value: Any) -> str | Decimal:
    """The same for every spelling of a number, a boolean or null. Null is empty text."""
    text = as_text(value).strip()
    if (number := scalars.number(text)) is not None:
        return number
    return as_text(word.meaning) if isinstance(word := scalars.read(text), scalars.Word) else text


def _true(value: Any) -> bool:
    meaning = _meaning(value)
    if isinstance(meaning, Decimal):
        return bool(meaning)
    return meaning.lower() not in _FALSE
