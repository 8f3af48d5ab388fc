"""Finds the paths that a glob names.

wcmatch matches each name. The walk is here, because the library's takes a folder that it cannot read
for an empty one, and cannot be kept from following a link out of the workspace.
"""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from switchboard.common import limits
from switchboard.common.errors import InputError

_ALTERNATIVES = 1000  # that the braces of one pattern spell out
_MEANINGFUL = re.compile(r"[\\*?\[\]{},~!^-]|(?<=\.)\.")
_NOT_LITERAL = re.compile(r"[*?\[{]|\A~")
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)

Parts = tuple[str, ...]  # a pattern between its slashes; a last part of "" asks for a folder


def escape(text: str) -> str:
    """A piece of a pattern that matches only this text, also between braces."""
    return _MEANINGFUL.sub(lambda match: f"\\{match[0]}", text)


def literal(pattern: str) -> str | None:
    """The one path that a pattern spells out, if it has no wildcard, no braces and no `~`."""
    return None if _NOT_LITERAL.search(_ESCAPED.sub("_", pattern)) else _unescaped(pattern)


def matches(pattern: str, path: str) -> bool:
    """By their text alone."""
    from wcmatch import glob

    return glob.globmatch(path, pattern, flags=glob.GLOBSTAR | glob.BRACE)


def find(pattern: str, folder: Path, inside: Path | None = None, hidden: bool = False) -> list[str]:
    """The matching paths, sorted, and relative to `folder` if the pattern is.

    No folder outside `inside`, which is a real path, is looked into. With `hidden`, a wildcard in the
    last part also matches names that start with a dot.
    """
    if not pattern or "\0" in pattern:
        raise InputError(f"{pattern!r} is not a pattern such as *.md or **/*.py.")
    search = _Search(folder, inside, hidden)
    found: dict[Path, str] = {}
    try:
        starts = search.starts(pattern)
        for start, patterns in starts.items():
            for path in search.walk(start, patterns):
                found.setdefault(Path(path), path)
                if len(found) > limits.STEPS:
                    raise InputError(
                        f"'{pattern}' matches more than the limit of {limits.STEPS:,} names. "
                        "Give a narrower pattern."
                    )
    except OSError as error:
        name = str(error.filename).removeprefix(f"{folder}/")
        raise InputError(f"cannot read {name}: {error.strerror}.") from None
    parts = (part for patterns in starts.values() for each in patterns for part in each)
    if not found and not any(map(_has_wildcard, parts)):
        raise InputError(f"there is no file or folder {_unescaped(pattern)}.")
    return sorted(found.values())


def survey(pattern: str, folder: Path, entering: Callable[[str], None]) -> set[str]:
    """For a watcher: the matching paths, however many. `entering` gets each folder before it is read.

    Raises OSError for a folder that cannot be read.
    """
    search = _Search(folder, inside=None, hidden=False)
    starts = search.starts(pattern)
    return {path for start, patterns in starts.items() for path in search.walk(start, patterns, entering)}


class _Search:
    def __init__(self, folder: Path, inside: Path | None, hidden: bool) -> None:
        self.folder = folder
        self.inside = inside
        self.hidden = hidden

    def starts(self, pattern: str) -> dict[str, set[Parts]]:
        """Each folder that the pattern names outright, with what is to be matched in it."""
        starts = defaultdict(set)
        spelled = [pattern] if self._is_own_name("", pattern) else alternatives(pattern)
        for alternative in spelled:
            start, parts = _split(alternative)
            if self.inside and (start or ".." in map(_unescaped, parts)):
                raise InputError(f"the pattern '{pattern}' must match names inside the folder, as *.py does.")
            while len(parts) > 1 and (name := self._plain_name(start, parts[0])) is not None:
                start, parts = os.path.join(start, name), parts[1:]
                if not self._may_enter(start):
                    raise InputError(f"{start} is outside the workspace, {self.inside}.")
            if not stat.S_ISDIR(self._mode(start)):
                raise InputError(f"there is no folder {start or self.folder}.")
            starts[start].add(parts)
        return starts

    def walk(
        self, start: str, patterns: set[Parts], entering: Callable[[str], None] | None = None
    ) -> Iterator[str]:
        """Reads each folder once, however many of the patterns lead through it."""
        pending = [(start, patterns)]
        while pending:
            path, patterns = pending.pop()
            if entering:
                entering(path)
            patterns = patterns | {parts[1:] for parts in patterns if parts[0] == "**" and parts[1:]}
            has_wildcard = any(_has_wildcard(parts[0]) for parts in patterns)
            entries = list(os.scandir(self.folder / path)) if has_wildcard else []
            deeper = defaultdict(set)
            for parts in patterns:
                if parts[0] == "**":
                    for entry in entries:
                        if entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                            deeper[entry.name].add(parts)
                if len(parts) == 1:
                    names = self._matches(path, parts[0], entries, self.hidden)
                    yield from (os.path.join(path, name) for name in names if path or name)
                elif parts[0] != "**":
                    for name in self._matches(path, parts[0], entries, hidden=False):
                        deeper[name].add(parts[1:])
            for name, rest in deeper.items():
                child = os.path.join(path, name)
                if self._may_enter(child) and stat.S_ISDIR(self._mode(child)):
                    pending.append((child, rest))

    def _matches(self, path: str, part: str, entries: list[os.DirEntry[str]], hidden: bool) -> list[str]:
        from wcmatch import fnmatch

        if (name := self._plain_name(path, part)) is not None:
            return [name] if self._mode(os.path.join(path, name), follow=False) else []
        return fnmatch.filter(
            [entry.name for entry in entries], part, flags=fnmatch.DOTMATCH if hidden else 0
        )

    def _plain_name(self, path: str, part: str) -> str | None:
        """The one name that a part stands for, or None if it has to be matched."""
        if not _has_wildcard(part):
            return _unescaped(part)
        return part if self._is_own_name(path, part) else None

    def _is_own_name(self, path: str, text: str) -> bool:
        """Brackets and braces are common in names, so `photo [1].jpg` means that file if there is one."""
        return not re.search(r"[*?\\]", text) and os.path.lexists(self.folder / path / text)

    def _may_enter(self, path: str) -> bool:
        return not self.inside or Path(os.path.realpath(self.folder / path)).is_relative_to(self.inside)

    def _mode(self, path: str, follow: bool = True) -> int:
        """What kind of thing is there, or 0 for nothing. Raises if that cannot be seen."""
        try:
            return os.stat(self.folder / path, follow_symlinks=follow).st_mode
        except PermissionError:
            raise
        except OSError:
            return 0


def alternatives(pattern: str) -> list[str]:
    import bracex

    try:
        return bracex.expand(pattern, keep_escapes=True, limit=_ALTERNATIVES)
    except (bracex.ExpansionLimitException, RecursionError):
        raise InputError(
            f"the braces in '{pattern}' spell out more than {_ALTERNATIVES:,} patterns. Use * for some."
        ) from None


def _split(pattern: str) -> tuple[str, Parts]:
    """Where a pattern starts (the root, the home folder, or "" for here), and its parts from there."""
    start = "/" if pattern.startswith("/") else ""
    if pattern.partition("/")[0] == "~":
        start, pattern = os.path.expanduser("~"), pattern[1:]
    parts: list[str] = []
    for part in re.split("/+", pattern.lstrip("/")):
        if part != "**" or parts[-1:] != ["**"]:
            parts.append(part)
    return start, tuple(parts)


def _has_wildcard(part: str) -> bool:
    return bool(re.search(r"[*?]|\[.+\]", _ESCAPED.sub("_", part), re.DOTALL))


def _unescaped(text: str) -> str:
    return _ESCAPED.sub(r"\1", text) if "\\" in text else text
