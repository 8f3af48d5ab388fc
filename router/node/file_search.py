"""Finds the files that a `for_each` glob names."""

import os
from pathlib import Path

from switchboard.common.errors import InputError
from switchboard.common.files import globs
from switchboard.common.text import well_formed


def matching_files(pattern: str, workspace: str, confined: bool) -> list[str]:
    root = Path(os.path.realpath(workspace))
    try:
        names = globs.find(pattern, root, inside=root if confined else None)
    except InputError as error:
        raise InputError(f"for_each: {error}") from None
    if confined:
        names = [name for name in names if Path(os.path.realpath(root / name)).is_relative_to(root)]
    for name in names:
        if name != well_formed(name):
            raise InputError(f"for_each: the name {os.fsencode(name)!r} is not UTF-8. Rename that file.")
    return names
