"""The one rule for scalars: each keeps its spelling until something asks for a number or a boolean."""

import json
import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from switchboard.common.text import parse_json

_WORDS = {"true": True, "false": False, "null": None, "~": None}
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,9})?")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")
_MOST_DIGITS = 4000  # Python refuses to print an integer that is much longer


class Word(str):
    """An unquoted `true`, `False`, `NULL` or `~`, until it is known whether text is wanted.

    JSON cannot tell it from text, so each becomes its spelling or its meaning before it is stored or sent.
    """

    @property
    def meaning(self) -> bool | None:
        return _WORDS[self.lower()]


def read(text: str) -> Any:
    """An unquoted scalar: a Word, a number if it prints back as it was typed, or else the text."""
    if len(text) <= len("false") and text.lower() in _WORDS:
        return Word(text)
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and str(float(text)) == text:
        return float(text)
    return text


def read_json(text: str) -> Any:
    """As `parse_json`, except that a number such as 3.10 keeps its spelling."""
    parse_json(text)  # refuses what nests too deep for the parser below
    return json.loads(text.removeprefix("\ufeff"), parse_int=read, parse_float=read)


def number(text: str) -> Decimal | None:
    """The exact number that a text spells, as `007`, `+5`, `2.50` and `1e-5` do."""
    text = text.strip()
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def readings(text: str) -> Iterator[Any]:
    """The booleans, nulls and numbers that a text can stand for, the closest first."""
    text = text.strip()
    if isinstance(word := read(text), Word):
        yield word.meaning
    exact = number(text)
    if exact is None or len(text) > _MOST_DIGITS:
        return
    if text.lstrip("+-").isdigit():
        yield int(exact)
        return
    nearest = float(exact)
    if math.isfinite(nearest) and bool(nearest) == bool(exact):  # neither too large nor too small
        yield nearest
        if exact == exact.to_integral_value():
            yield int(exact)


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, Word) and value.meaning is None)


def words(value: Any) -> list[Word]:
    """The Words in a value, at any depth."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [word for item in items for word in words(item)]
    return [value] if isinstance(value, Word) else []


def meant(value: Any) -> Any:
    """A value with a boolean or null for each Word."""
    return map_scalars(value, lambda scalar: scalar.meaning if isinstance(scalar, Word) else scalar)


def spelled(value: Any) -> Any:
    """A value with text for each Word."""
    return map_scalars(value, lambda scalar: str(scalar) if isinstance(scalar, Word) else scalar)


def zip_scalars(value: Any, other: Any, pick: Callable[[Any, Any], Any]) -> Any:
    """Joins two readings of a value, with `pick` for each scalar, and wherever their forms part."""
    if isinstance(value, dict) and isinstance(other, dict):
        return {key: zip_scalars(item, other[key], pick) for key, item in value.items()}
    if isinstance(value, list) and isinstance(other, list):
        return [zip_scalars(item, each, pick) for item, each in zip(value, other, strict=True)]
    return pick(value, other)


def map_scalars(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: map_scalars(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_scalars(item, change) for item in value]
    return change(value)
