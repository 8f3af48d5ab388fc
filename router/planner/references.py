"""Turns a model's `$1` into `{{step:ID.result}}`, and leaves prices and a command's own `$1` alone."""

import re
from collections.abc import Callable
from typing import Any

from switchboard.common.errors import InputError
from switchboard.router.plan.templates import references

_PATH = r"(?:\.[A-Za-z_]\w*|\[-?[0-9]+\]|\.[0-9]+(?=\.[A-Za-z_]))*"
_MARK = re.compile(
    r"(?P<escape>\$\$(?=[0-9]))"
    rf"|(?<!\\)\$(?P<number>[1-9][0-9]{{0,2}})(?P<path>{_PATH})(?![0-9A-Za-z]|[.,][0-9])"
    r"|\{\{\s*(?:step:|\$)\s*(?P<name>[\w-]+)(?P<field>[^{}]*?)\s*\}\}"
    r"|(?P<item>\{\{\s*(?:item(?:[.\[][^{}\s]*)?|index)\s*\}\})",
    re.ASCII,
)
_ENCLOSED = re.compile(r"'[^']*'|\{[^{}]*\}")
_FIELDS = re.compile(r"\.(?:result|output|error|summary|decisions|artifacts|status)\b")
_REACH = 3  # a number further ahead than this is an amount


def dollar_numbers(text: str) -> set[int]:
    return {int(number) for number in re.findall(r"\$([0-9]{1,3})(?![0-9]|[.,][0-9])", text)}


class Linker:
    """Links the inputs of one step. `find` gives an earlier step's id, or raises InputError."""

    def __init__(
        self,
        find: Callable[[str], str],
        number: int,
        request: str,
        repeats: bool,
        has_read: Callable[[int], bool],
    ) -> None:
        self.has_read = has_read
        self.find = find
        self.number = number
        self.request = request
        self.repeats = repeats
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
        number, whole = int(mark["number"]), mark[0] == mark.string
        if whole and number < self.number:
            return False
        may_be_copied = not named and not mark["path"]
        if number in dollar_numbers(self.request) or (may_be_copied and self.has_read(number)):
            return True
        if code:
            enclosed = any(
                each.start() < mark.start() < each.end() for each in _ENCLOSED.finditer(mark.string)
            )
            return enclosed or number >= self.number
        return number > self.number + _REACH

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
