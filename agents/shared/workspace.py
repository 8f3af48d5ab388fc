"""Where a path leads in the workspace, and whether the file there may hold keys."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from switchboard import InputError
from switchboard.config import STATE, is_key_file_name, project_dir

SKILL_FOLDERS = ("skills", ".agents/skills", ".claude/skills")

# Skills are written for a model to read, though their folder's name starts with a dot.
_SKILLS = re.compile(rf"\A({'|'.join(map(re.escape, SKILL_FOLDERS))})(/|\Z)")


def locate(workspace: Path, path: str, follow: bool = True) -> Path:
    """The real place of a path, which must be in the workspace. Without `follow`, a link is itself."""
    if not path or "\0" in path:
        raise InputError(f"{path!r} is not a path.")
    root = Path(os.path.realpath(workspace))
    named = root / (os.path.expanduser(path) if path.partition("/")[0] == "~" else path)
    last = "" if follow or named.name == ".." else named.name
    real = os.path.realpath(named.parent if last else named)
    if os.path.realpath(real) != real:  # at a loop it gives up, and leaves later links unresolved
        raise InputError(f"{path} goes through a loop of links.")
    target = Path(real, last)
    if not target.is_relative_to(root):
        raise InputError(f"{path} is outside the workspace, {root}.")
    names = {name.casefold() for name in (*Path(path).parts, *target.parts)}
    if STATE in names or target.is_relative_to(os.path.realpath(project_dir() / STATE)):
        raise InputError(f"{path} is in {STATE}/, which holds Switchboard's own state.")
    return target


class KeyFiles:
    """Knows the files that may hold keys under any name, by their device and inode."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        files = (folder / name for folder in (workspace, project_dir()) for name in ("config.toml", ".env"))
        self._settings = _identities(files)

    def __contains__(self, status: os.stat_result) -> bool:
        identity = status.st_dev, status.st_ino
        has_other_names = stat.S_ISREG(status.st_mode) and status.st_nlink > 1
        return identity in self._settings or (has_other_names and identity in self._nested)

    @cached_property
    def _nested(self) -> set[tuple[int, int]]:
        """Finding them takes a walk through the workspace."""
        from switchboard.sandbox import hidden_in

        root = self._workspace.resolve()
        return _identities(root / path for path in hidden_in(root))


def is_private(workspace: Path, path: str, target: Path, keys: KeyFiles | None = None) -> bool:
    """Whether a file may hold keys, by the name given or by any that it really has."""
    names = os.path.relpath(workspace / path, workspace), str(target.relative_to(workspace.resolve()))
    if any(has_private_name(part) for name in names for part in _SKILLS.sub("", name).split("/")):
        return True
    try:
        status = target.stat()
    except OSError:
        return False
    return status in (keys or KeyFiles(workspace))


def has_private_name(name: str) -> bool:
    return (name.startswith(".") and name not in (".", "..")) or is_key_file_name(name)


def skill_files(folder: Path) -> Iterator[Path]:
    """Each skill's SKILL.md, in whatever case it was saved."""
    for skills in SKILL_FOLDERS:
        with suppress(OSError):
            yield from sorted(folder.glob(f"{skills}/*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"))


def _identities(files: Iterable[Path]) -> set[tuple[int, int]]:
    found = set()
    for file in files:
        with suppress(OSError):
            status = file.stat()
            found.add((status.st_dev, status.st_ino))
    return found
