"""Turns a model's `$1` into `{{step:ID.result}}`, and leaves prices and a command's own `$1` alone."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.text import as_text
from switchboard.router.plan.templates import references

_PATH = r"(?:\.[A-Za-z_]\w*|\[-?[0-9]+\]|\.[0-9]+(?=\.[A-Za-z_]))*"
_MARK = re.compile(
    r"(?P<escape>\$\$(?=[0-9]))"
    rf"|(?<!\\)\$(?P<number>[1-9][0-9]{{0,2}})(?P<path>{_PATH})(?![0-9A-Za-z]|[.,][0-9])"
    r"|\{\{\s*(?:step:|\$)\s*(?P<name>[\w-]+)(?P<field>[^{}]*?)\s*\}\}"
    r"|(?P<item>\{\{\s*(?:item(?:[.\[][^{}\s]*)?|index)\s*\}\})"
    r"|(?P<attachment>\{\{\s*param:\s*attachment_[0-9]+(?:\.\w+)?\s*\}\})",
    re.ASCII,
)
_ENCLOSED = re.compile(r"'[^']*'|\{[^{}]*\}")
_FIELDS = re.compile(r"\.(?:result|output|error|summary|decisions|artifacts|status)\b")
_REACH = 3  # a number further ahead than this is an amount


def dollar_numbers(text: str) -> set[int]:
    return {int(number) for number in re.findall(r"\$([0-9]{1,3})(?![0-9]|[.,][0-9])", text)}


def unescaped(text: str) -> str:
    return re.sub(r"\$\$(?=[0-9])", "$", text)


def mentions_step(text: str, steps: range) -> bool:
    return any(mark["name"] or int(mark["number"] or 0) in steps for mark in _MARK.finditer(text))


class Seen:
    """What the model has read in earlier turns, and so may copy from."""

    def __init__(self, results: list[Any], background: Iterable[str]) -> None:
        self.steps = len(results)
        self._texts = [*results, *background]

    @cached_property
    def numbers(self) -> set[int]:
        """Each `$N` in it, as in a price or a script."""
        return {number for text in self._texts for number in dollar_numbers(as_text(text))}


class Linker:
    """Links the inputs of one step. `find` gives an earlier step's id, or raises InputError."""

    def __init__(
        self, find: Callable[[str], str], number: int, request: str, repeats: bool, seen: Seen
    ) -> None:
        self.find = find
        self.number = number
        self.request = request
        self.repeats = repeats
        self.seen = seen
        self.used: list[str] = []
        self.live = 0  # references that the router must fill

    def link(self, value: Any, code: bool = False, named: bool = False) -> Any:
        """`code` marks text with a `$1` of its own. `named` puts in the step's name, not its result."""
        if isinstance(value, dict):
            return {key: self.link(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.link(item) for item in value]
        if not isinstance(value, str):
            return value
        return _MARK.sub(lambda mark: self.replacement(mark, code, named), value)

    def replacement(self, mark: re.Match[str], code: bool, named: bool) -> str:
        if mark["escape"]:
            return "$"
        if mark["attachment"]:
            self.live += 1
            return mark[0]
        if mark["item"]:
            self.live += self.repeats
            return mark[0]
        if self.is_text(mark, code, named):
            return mark[0]
        id = self.find(mark["number"] or mark["name"])
        self.used.append(id)
        path = mark["field"] or ""
        if not _FIELDS.match(path):
            path = ".result" + (path or re.sub(r"^\.result\b", "", mark["path"] or ""))
        if named and path == ".result" and mark[0] != mark.string:
            return f"the result of {id}"
        self.live += 1
        return f"{{{{step:{id}{path}}}}}"

    def is_text(self, mark: re.Match[str], code: bool, named: bool) -> bool:
        if not mark["number"]:
            return mark[0] in self.request
        number = int(mark["number"])
        is_earlier = number < self.number
        if is_earlier and (mark[0] == mark.string or (not code and _is_whole_line(mark))):
            return False
        if number in dollar_numbers(self.request) or (code and _is_enclosed(mark)):
            return True
        is_bare = not named and not mark["path"]
        is_read, is_seen_step = number in self.seen.numbers, number <= self.seen.steps
        if is_bare and is_read and (is_seen_step or not is_earlier):
            return True
        if is_bare and (is_read or is_seen_step):
            raise InputError(
                f"${number} stands inside other text. Write {{{{${number}}}}} for that step's result, "
                f"or $${number} for a literal ${number}."
            )
        return not is_earlier if code else number > self.number + _REACH

    def is_literal(self, value: Any) -> bool:
        """Whether a linked value has braces that only look like references, and so must pass as data."""
        try:
            found = sum(1 for _ in references(value))
        except InputError:
            if self.live:
                raise
            return True
        if self.live and found > self.live:
            raise InputError("it mixes references with other text in {{...}}. Put that text in its own step.")
        return found > self.live


def _is_whole_line(mark: re.Match[str]) -> bool:
    before, after = mark.string[: mark.start()], mark.string[mark.end() :]
    return before[-1:] in ("", "\n") and after[:1] in ("", "\r", "\n")


def _is_enclosed(mark: re.Match[str]) -> bool:
    return any(each.start() < mark.start() < each.end() for each in _ENCLOSED.finditer(mark.string))
