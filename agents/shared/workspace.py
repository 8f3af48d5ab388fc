"""Where a path leads in the workspace, and whether the file there may hold keys."""

import os
import re
from pathlib import Path

from switchboard import InputError
from switchboard.config import STATE, project_dir

_PRIVATE = re.compile(r"(?is)\.(?!\.\Z).*|config\.toml|.*\.(env|pem|key)|id_(rsa|ecdsa|ed25519)")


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


def is_private(workspace: Path, path: str, target: Path) -> bool:
    """Whether a file may hold keys, by the name given or by the one that it really has."""
    given = os.path.relpath(workspace / path, workspace)
    if any(map(_PRIVATE.fullmatch, (*Path(given).parts, *target.relative_to(workspace.resolve()).parts))):
        return True
    settings = (folder / name for folder in (workspace, project_dir()) for name in ("config.toml", ".env"))
    return os.path.exists(target) and any(file.exists() and file.samefile(target) for file in settings)
