"""Git's files refer to each other, so an undo of only some of them would corrupt a repository."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from switchboard.common.files.changes.items import Change
from switchboard.common.files.git import repository_of

_SETTINGS = ("config", "hooks", "info")  # nothing refers to these


def units(paths: Collection[str]) -> dict[str, list[str]]:
    """By repository, those of the paths that must be put back all together or not at all."""
    found = defaultdict(list)
    for path in paths:
        if repository := repository_of(path):
            is_setting = path.removeprefix(f"{repository}/").partition("/")[0] in _SETTINGS
            if repository in paths or not is_setting:
                found[repository].append(path)
    return {repository: own for repository, own in found.items() if own != [repository]}


def may_be_needed(root: Path, repository: str, changes: Iterable[Change], own: Collection[str]) -> bool:
    """Whether a later branch, tag or stash may refer to an object that the changes made."""
    made = [each.modified_ns for each in changes if "/objects/" in each.path and each.modified_ns]
    return bool(made) and max(_times(root, repository, own), default=0) > min(made)


def _times(root: Path, repository: str, own: Collection[str]) -> Iterator[int]:
    for parent, folders, files in os.walk(root / repository):
        if "HEAD" in files and "objects" in folders:
            folders.remove("objects")
        for file in (Path(parent, name) for name in files):
            if str(file.relative_to(root)) not in own:
                with suppress(FileNotFoundError):
                    yield file.lstat().st_mtime_ns
