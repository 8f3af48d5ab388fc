"""What git needs in a sandbox to behave as it does outside."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from switchboard.common.files import git

INDEX = ".git/index"
# Those that decide what a commit holds. The rest of the user's own may hold tokens.
_PASSED = (
    r"^(user\.(name|email)|init\.defaultbranch|filter\.lfs\..*"
    r"|core\.(autocrlf|eol|safecrlf|quotepath|excludesfile|attributesfile))$"
)
_LISTS = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}


class Index(NamedTuple):
    """One in which git passes over the hidden files, which it would otherwise take for deleted."""

    data: bytes
    skipped: list[str]
    modified_ns: int  # git distrusts the times of files that are as new as its index


def folders_outside(workspace: Path) -> list[Path]:
    """The repository of which the workspace is a worktree, if that repository says so too."""
    with suppress(OSError, ValueError, RuntimeError):
        own = (workspace / (workspace / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
        repository = own.parent.parent
        is_apart = not (repository.is_relative_to(workspace) or workspace.is_relative_to(repository))
        if is_apart and (own / (own / "gitdir").read_text().strip()).samefile(workspace / ".git"):
            return [repository]
    return []


def configuration(workspace: Path, environment: Mapping[str, str], show: Callable[[bytes], Path]) -> bytes:
    """The user's own, as far as it is passed. `show` gives the sandbox a file with that content."""
    home = environment.get("HOME", "/")
    folder = Path(environment.get("XDG_CONFIG_HOME") or os.path.join(home, ".config"), "git")
    named = environment.get("GIT_CONFIG_GLOBAL")
    settings = {name: str(folder / default) for name, default in _LISTS.items()}
    for file in [Path(named)] if named else [folder / "config", Path(home, ".gitconfig")]:
        if os.path.isfile(file):
            stamp = file.stat().st_ctime_ns, os.path.exists(workspace / ".git"), time.monotonic() // 60
            settings |= _settings(file, workspace, home, stamp)
    for name in _LISTS:
        path = settings.pop(name)
        file = Path(home, path[2:]) if path.startswith("~/") else workspace / path
        if Path(os.path.realpath(file)).is_relative_to(workspace):  # the copy has it, unless it is hidden
            settings[name] = str(file)
        elif not file.is_relative_to(workspace) and os.path.isfile(file) and os.access(file, os.R_OK):
            settings[name] = str(show(file.read_bytes()))
    return os.fsencode("".join(_written(name, value) for name, value in settings.items()))


def index_without(workspace: Path, hidden: frozenset[str]) -> Index | None:
    """None if git tracks none of them."""
    index = workspace / INDEX
    if not hidden or not os.path.isfile(index) or index.resolve() != index:
        return None
    status = index.stat()
    return _index_without(index, hidden, status.st_mtime_ns, (status.st_ino, status.st_ctime_ns))


@lru_cache(maxsize=4)
def _index_without(index: Path, hidden: frozenset[str], modified_ns: int, _stamp: object) -> Index | None:
    pathspecs = "--literal-pathspecs", "ls-files", "-v", "-z", "--", *hidden
    entries = (git.run(f"--git-dir={index.parent}", *pathspecs) or b"").split(b"\0")
    skipped = [os.fsdecode(entry[2:]) for entry in entries if entry.startswith(b"H ")]
    data = git.marked(index.parent, index.read_bytes(), skipped, is_skipped=True) if skipped else None
    return Index(data, skipped, modified_ns) if data else None


@lru_cache(maxsize=8)
def _settings(file: Path, workspace: Path, home: str, _stamp: object) -> dict[str, str]:
    """The workspace decides which files an `includeIf` brings in. Those are read anew each minute."""
    query = "config", "--file", str(file), "--includes", "-z", "--get-regexp", _PASSED
    found = git.run(f"--git-dir={workspace / '.git'}", *query, HOME=home) or b""
    settings = (os.fsdecode(each).partition("\n") for each in found.split(b"\0") if each)
    return {name: value if has_value else "true" for name, has_value, value in settings}


def _written(name: str, value: str) -> str:
    section, _, key = name.rpartition(".")
    quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ")
    return f'[{section}]\n{key} = "{quoted}"\n'
