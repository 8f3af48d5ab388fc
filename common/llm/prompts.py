"""Prompts as files."""

import re
from functools import cache
from pathlib import Path

from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.llm.exchange import Message
from switchboard.common.text import read_text

_BLANK = re.compile(r"<<(\w+)>>")
_ROLE = re.compile(r"^--- (system|user|assistant)$", re.MULTILINE)


class Prompts:
    """A folder of `NAME.md` files, in which each `<<key>>` is filled. Inserted text is never read again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __call__(self, name: str, /, **values: object) -> str:
        return _filled(name, _text(self.folder, name), values)

    def messages(self, name: str, /, **values: object) -> list[Message]:
        """A conversation, whose turns start with a line `--- system`, `--- user` or `--- assistant`."""
        opening, *turns = _ROLE.split(_text(self.folder, name))
        if opening.strip():
            turns = ["user", opening, *turns]
        return [
            {"role": role, "content": _filled(name, text, values)}
            for role, text in zip(turns[::2], turns[1::2], strict=True)
        ]


@cache
def _text(folder: Path, name: str) -> str:
    return read_text(folder / f"{name}.md").replace("\r\n", "\n")


def _filled(name: str, text: str, values: dict[str, object]) -> str:
    def value(blank: re.Match[str]) -> str:
        if blank[1] not in values:
            raise InputError(f"{name}.md: {blank[0]} was given no value. {did_you_mean(blank[1], values)}")
        return str(values[blank[1]])

    return _BLANK.sub(value, text).strip()
