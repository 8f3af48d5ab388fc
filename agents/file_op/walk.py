"""Walks a folder as git sees it: without what .gitignore files leave out, and never through a link."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from switchboard import Context, InputError
from switchboard.agents.file_op import patterns
from switchboard.agents.shared.workspace import locate
from switchboard.config import STATE, project_dir
from switchboard.files import Inexact

FILES = 200_000  # that one step looks at


class Rule(NamedTuple):
    base: str  # the folder of its .gitignore, with a slash
    matches: patterns.Matcher
    ignores: bool
    only_folders: bool


class Found(NamedTuple):
    path: str  # from the workspace
    entry: os.DirEntry[str]
    is_folder: bool


def locate_folder(workspace: Path, path: str) -> Path:
    folder = locate(workspace, path or ".")
    if not folder.is_dir():
        cause = "this is a file, not a folder." if folder.exists() else "no such folder."
        raise InputError(f"{path}: {cause}")
    return folder


def walk(
    root: Path, folder: Path, enters: Callable[[Found], bool], on_error: Callable[[str, OSError], None]
) -> Iterator[Found]:
    """Level by level, each folder's names in order. `folder` itself is entered even if it is ignored."""
    state = os.path.realpath(project_dir() / STATE)
    start = ""
    rules = _rules(root, "", ".git/info/exclude")
    for name in folder.relative_to(root).parts:
        rules += _rules(root, start)
        start += f"{name}/"
        if _is_ignored(start[:-1], True, rules):
            rules = []  # a rule such as `build/**` would hide all that was asked for
    pending = [(start, rules)]
    for base, rules in pending:
        try:
            entries = sorted(os.scandir(root / base), key=lambda entry: entry.name)
        except OSError as error:
            on_error(base or ".", error)
            continue
        rules = rules + _rules(root, base)
        for entry in entries:
            if entry.name.casefold() in (STATE, ".git") or entry.path == state:
                continue
            found = Found(base + entry.name, entry, entry.is_dir(follow_symlinks=False))
            if not _is_ignored(found.path, found.is_folder, rules):
                yield found
                if found.is_folder and enters(found):
                    pending.append((f"{found.path}/", rules))


def shown(name: str, ctx: Context | None = None) -> str:
    """A name as text. If that is not its real name, the step's result cannot be passed on."""
    text = name if name.isascii() else os.fsencode(name).decode(errors="replace")
    if ctx and text != name:
        why = f"the name {text} is not UTF-8, so it is shown with some bytes replaced"
        ctx.outcome.inexact = {"path": Inexact(why=why, is_cut=False)}
    return text


def _rules(root: Path, base: str, name: str = ".gitignore") -> list[Rule]:
    file, rules = root / base / name, []
    text = ""
    with suppress(OSError):
        if file.is_file() and not file.is_symlink():
            text = file.read_bytes().decode("utf-8-sig", "replace")
    for line in re.split(r"\r?\n", text):
        trimmed = line.rstrip(" ")
        pattern = line[: len(trimmed) + trimmed.endswith("\\")].removeprefix("!")
        if pattern and not line.startswith("#"):
            with suppress(InputError):  # git too passes over a line that it cannot read
                matches = patterns.glob(pattern.removesuffix("/"))
                rules.append(Rule(shown(base), matches, not line.startswith("!"), pattern.endswith("/")))
    return rules


def _is_ignored(path: str, is_folder: bool, rules: list[Rule]) -> bool:
    path = shown(path)
    for rule in reversed(rules):
        if (is_folder or not rule.only_folders) and rule.matches(path[len(rule.base) :]):
            return rule.ignores
    return False
