"""Whether two globs can name the same file, by their text alone. A folder stands for all that is in it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from switchboard.common.files import globs

T = TypeVar("T")


class Part(NamedTuple):
    text: str
    is_wild: bool


Shape = tuple[Part, ...]  # an absolute pattern, between its slashes
_ANY_FOLDERS = Part("**", True)


def shapes(pattern: str, folder: Path | str) -> Iterator[Shape]:
    """One for each pattern that the braces spell out."""
    for each in globs.alternatives(pattern) if "{" in pattern else [pattern]:
        whole = os.path.join(globs.escape(os.path.abspath(folder)), os.path.expanduser(each))
        yield tuple(map(_part, filter(None, os.path.normpath(whole).split("/"))))


def inside(folder: Shape) -> Shape:
    return (*folder, _ANY_FOLDERS)


def is_literal(shape: Shape) -> bool:
    return not any(part.is_wild for part in shape)


@lru_cache(maxsize=4096)
def meet(one: Shape, other: Shape, guess: bool = False) -> bool:
    """With `guess`, a last name without a dot is taken for a folder, which a wildcard may lead into."""
    if not one or not other:
        return True
    for wild, plain in ((one, other), (other, one)):
        may_enter = len(plain) > 1 or (guess and "." not in plain[0].text)
        if wild[0] == _ANY_FOLDERS:
            return meet(wild[1:], plain, guess) or (may_enter and meet(wild, plain[1:], guess))
        if wild[0].is_wild and wild[1:] and not may_enter and plain[0] != _ANY_FOLDERS:
            return False
    return _names_meet(one[0], other[0]) and meet(one[1:], other[1:], guess)


class Index(Generic[T]):
    """Spares comparing each of many patterns with each other: two meet only if one starts as the other."""

    def __init__(self) -> None:
        self._at: dict[Shape, list[tuple[Shape, T]]] = defaultdict(list)
        self._below: dict[Shape, list[tuple[Shape, T]]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._at)

    def add(self, shape: Shape, value: T) -> None:
        start, entry = _start(shape), (shape, value)
        self._at[start].append(entry)
        for length in range(len(start)):
            self._below[start[:length]].append(entry)

    def meeting(self, shape: Shape, guess: bool = False) -> Iterator[tuple[Shape, T]]:
        start = _start(shape)
        above = (entry for length in range(len(start) + 1) for entry in self._at.get(start[:length], ()))
        return (entry for entry in (*above, *self._below.get(start, ())) if meet(shape, entry[0], guess))


@lru_cache(maxsize=4096)
def _part(text: str) -> Part:
    name = globs.literal(text)
    return Part(text, True) if name is None else Part(name, False)


def _start(shape: Shape) -> Shape:
    return tuple(takewhile(lambda part: not part.is_wild, shape))


def _names_meet(one: Part, other: Part) -> bool:
    if one.is_wild and other.is_wild:
        (start, end), (other_start, other_end) = _fixed_ends(one.text), _fixed_ends(other.text)
        return _is_start_of_either(start, other_start) and _is_start_of_either(end[::-1], other_end[::-1])
    plain, wild = sorted((one, other), key=lambda part: part.is_wild)
    return plain.text == wild.text or (wild.is_wild and globs.matches(wild.text, plain.text))


def _fixed_ends(text: str) -> tuple[str, str]:
    pieces = re.split(r"[*?\[\]]", text.replace("\\", ""))
    return pieces[0], pieces[-1]


def _is_start_of_either(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)
