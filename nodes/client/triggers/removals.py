"""Tells whether a run took its own file away, which a watch misses if the next one comes at once.

A file's facts cannot tell: an editor's save makes a new file too, and one that is moved back is the old one.
So the step's text decides.
"""

import re
from pathlib import Path, PurePosixPath

from switchboard.nodes.client.triggers.places import Place
from switchboard.nodes.client.triggers.spans import Span

_FILE = "\0"  # stands for the file, since no command holds one
_WORDS = r"[^;&|\n]*"
_REMOVES = re.compile(
    rf"(?<![\w.-])(?:(?:rm|unlink|mv\s+-t)\s{_WORDS}{_FILE}"
    rf"|mv\s{_WORDS}{_FILE}[ \t]+(?!\d>)[\w$./~`]){_WORDS}"
)
_PRINTS = re.compile(r"\b(?:echo|printf)\s[^;&|\n>]*")
_MAY_SKIP = re.compile(r"\b(?:if|case)\s|\|\||&&.*[;\n]\s*\S")


def deletes(path: str, span: Span) -> bool:
    """As `file_op` does."""
    return isinstance(span.input, dict) and (span.input.get("op"), span.input.get("path")) == ("delete", path)


def may_remove(path: str, span: Span, project: Path) -> bool:
    return deletes(path, span) or _REMOVES.search(_command(path, span, project)) is not None


def surely_removed(path: str, span: Span, project: Path) -> bool:
    is_sure = span.state.status == "succeeded" and not _MAY_SKIP.search(_command(path, span, project))
    return is_sure and may_remove(path, span, project)


def may_put_back(path: str, span: Span, project: Path) -> bool:
    """After the removal, it names the file again, or moves something to a folder that may be the file's."""
    rest = _REMOVES.split(_command(path, span, project), maxsplit=1)[-1]
    return _FILE in _PRINTS.sub("", rest) or Place.of(path, span, project).is_copied_into(rest)


def _command(path: str, span: Span, project: Path) -> str:
    """Without quotes, and with `_FILE` for the file's name and for the variables that are set to it."""
    text = str(span.input.get("command", "")) if isinstance(span.input, dict) else ""
    place = Place.of(path, span, project)
    name = rf"(?<![\w.-]){re.escape(PurePosixPath(path).name)}(?![\w.-])"
    command = re.sub(name, lambda found: _FILE if place.may_hold(text, found.start(), "") else found[0], text)
    command = re.sub("[\"']", "", command)
    for variable in re.findall(rf"(\w+)=[^\s;&|]*{_FILE}", command):
        command = re.sub(rf"\${variable}(?![\w.-])|\$\{{{variable}\}}(?![\w.-])", _FILE, command)
    return command
