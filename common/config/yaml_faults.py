"""Where a mistake of syntax is. The parser says only where it could not go on, which may be much later."""

from contextlib import suppress
from typing import Any, NamedTuple

import yaml

_HINTS = {
    "an alias": "Text that starts with * needs quotes.",
    "mapping values": "Check the indentation; text that holds ': ' needs quotes.",
    "start any token": "Indent with spaces, not tabs; text that starts with @, % or ` needs quotes.",
    "unknown escape": "Put text that holds a backslash in single quotes.",
}
_BRACKETS = (("flow sequence", "[", "]"), ("flow mapping", "{", "}"))
_OPEN_QUOTE = "the quote that opens here is not closed."
_NO_COLON = "a key needs a colon and a space after it."


class Fault(NamedTuple):
    line: int
    message: str


def fault_of(error: yaml.MarkedYAMLError, text: str) -> Fault:
    problem = f"{error.problem} {error.context or ''}".strip()
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    began = error.context_mark.line + 1 if error.context_mark else line
    if "quoted scalar" in problem and "unexpected" in problem:  # the end of the text
        return _overrun(text, began) or Fault(began, _OPEN_QUOTE)
    if fault := _overrun(text, began if "simple key" in problem else line):
        return fault
    if "simple key" in problem:
        return Fault(began, _NO_COLON)
    rest = "\n".join(text.splitlines()[began - 1 :])
    for kind, opening, closing in _BRACKETS:
        if kind in problem and rest.count(opening) > rest.count(closing):
            return Fault(began, f"the {opening} that opens here is not closed.")
    hint = next((hint for sign, hint in _HINTS.items() if sign in problem), "")
    return Fault(line, f"{problem}. {hint}".strip())


def _overrun(text: str, line: int) -> Fault | None:
    """A value from an earlier line that has swallowed the start of this one."""
    follows_key_on = 0  # the line of the colon before this token
    for token in _tokens(text):
        start, end = token.start_mark.line + 1, token.end_mark.line + 1
        if start < line == end and token.id == yaml.ScalarToken.id:
            after = text.splitlines()[end - 1][token.end_mark.column :].strip()
            if token.style in ("'", '"') and after[:1] not in ("", "#"):
                return Fault(start, _OPEN_QUOTE)
            if token.plain and after.startswith(":") and follows_key_on != start:
                return Fault(start, _NO_COLON)
        follows_key_on = start if token.id == yaml.ValueToken.id else 0
    return None


def _tokens(text: str) -> list[Any]:
    tokens = []
    with suppress(yaml.YAMLError):
        for token in yaml.scan(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            tokens.append(token)
    return tokens
