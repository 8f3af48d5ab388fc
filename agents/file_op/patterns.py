"""Regular expressions and globs whose time grows only with the text, whatever a model or a file wrote."""

import re
from collections.abc import Callable
from functools import cache

from pydantic_core import SchemaError, SchemaValidator, core_schema

from switchboard import InputError

Matcher = Callable[[str], bool]

_ALTERNATIVES = 100
_WINDOW = 8000  # characters
_PIECE = re.compile(r"(?<![^/])\*\*+(?:/|\Z)|\*|\\.|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]\\])*+\]|.", re.DOTALL)


def regex(pattern: str) -> Matcher:
    """By Rust's engine, which pydantic brings along. Python's can backtrack for years."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError as error:
        cause = str(error).splitlines()[-1].strip().removeprefix("error: ").removeprefix("SchemaError: ")
        raise InputError(f"it is not a valid pattern: {cause.rstrip('.')}.") from None


def in_lines(pattern: str) -> Matcher:
    """A very long line is matched in overlapping windows, since no other thread runs during a match."""
    whole = regex(pattern)

    @cache
    def window(is_first: bool, is_last: bool) -> Matcher:
        """A character more on each inner side keeps an anchor from matching at a cut."""
        return regex(f"{'' if is_first else '(?s:.)'}(?:{pattern}){'' if is_last else '(?s:.)'}")

    def matches(line: str) -> bool:
        if len(line) <= _WINDOW:
            return whole(line)
        starts = range(0, len(line) - _WINDOW // 2, _WINDOW // 2)
        return any(window(at == 0, at == starts[-1])(line[at : at + _WINDOW]) for at in starts)

    return matches


def glob(pattern: str) -> Matcher:
    """Matches paths as a line of .gitignore does: one without a slash matches a name at any depth."""
    start = "^" if "/" in pattern else "(?:^|/)"
    return regex(f"(?s){start}{''.join(map(_translated, _PIECE.findall(pattern.removeprefix('/'))))}$")


def alternatives(pattern: str) -> list[str]:
    """`*.{md,txt}` as `*.md` and `*.txt`."""
    import bracex

    try:
        return bracex.expand(pattern, keep_escapes=True, limit=_ALTERNATIVES)
    except (bracex.ExpansionLimitException, RecursionError):
        raise InputError(f"its braces spell out more than {_ALTERNATIVES} globs. Use * for some.") from None


def _translated(piece: str) -> str:
    if piece.startswith("**"):
        return "(?:.*/)?" if piece.endswith("/") else ".+"
    if piece.startswith("*"):
        return "[^/]*"
    if piece == "?":
        return "[^/]"
    if piece.startswith("[") and len(piece) > 1:
        negation = "^" if piece[1] in "!^" else ""
        members = re.findall(r"\[:\w+:\]|\\.|.", piece[1 + len(negation) : -1], re.DOTALL)
        inside = "".join(each if each == "-" or each.startswith("[:") else _literal(each) for each in members)
        return f"[[{negation}{inside}]&&[^/]]"
    return _literal(piece)


def _literal(piece: str) -> str:
    return f"\\x{{{ord(piece[-1]):x}}}"
