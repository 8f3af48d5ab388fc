"""Regular expressions and globs whose time grows only with the text, whatever a model or a file wrote."""

import re
import time
from collections.abc import Callable

from pydantic_core import SchemaError, SchemaValidator, core_schema

from switchboard import InputError, StepError

Matcher = Callable[[str], bool]

_ALTERNATIVES = 100
_WINDOW = 8000  # characters
_SECONDS = 2.0
_SECONDS_PER_CHAR = 2e-7  # many times what a usual pattern takes
_PIECE = re.compile(r"(?<![^/])\*\*+(?:/|\Z)|\*|\\.|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]\\])*+\]|.", re.DOTALL)


def regex(pattern: str) -> Matcher:
    """By Rust's engine, which pydantic brings along. Python's can backtrack for years."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError as error:
        cause = str(error).splitlines()[-1].strip().removeprefix("error: ").removeprefix("SchemaError: ")
        raise InputError(f"it is not a valid pattern: {cause.rstrip('.')}.") from None


class LinePattern:
    """Linear time can still be long, as for `a[ab]{2000}c`, so a pattern also has an allowance of time."""

    def __init__(self, pattern: str) -> None:
        self.whole = regex(pattern)
        # A character more on each inner side of a window keeps an anchor from matching at the cut.
        self.first, self.middle, self.last = (
            regex(form.format(pattern)) for form in ("(?:{})(?s:.)", "(?s:.)(?:{})(?s:.)", "(?s:.)(?:{})")
        )
        self.seconds = _SECONDS

    def __call__(self, line: str) -> bool:
        """A very long line is matched in overlapping windows, since no other thread runs during a match."""
        if len(line) <= _WINDOW:
            return self._timed(self.whole, line)
        _, *inner, last = range(0, len(line) - _WINDOW // 2, _WINDOW // 2)
        windows = [(self.first, 0), *((self.middle, at) for at in inner), (self.last, last)]
        return any(self._timed(matches, line[at : at + _WINDOW]) for matches, at in windows)

    def _timed(self, matches: Matcher, text: str) -> bool:
        began = time.thread_time()
        found = matches(text)
        self.seconds += (len(text) + 10) * _SECONDS_PER_CHAR - (time.thread_time() - began)
        if self.seconds < 0:
            raise StepError("The pattern is too slow. Give it fewer or smaller repeats.", retryable=False)
        return found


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
