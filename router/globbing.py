"""Finds the files that a `for_each` glob names."""

import glob
import os
from itertools import islice
from pathlib import Path

from common import limits
from common.errors import InputError
from common.text import well_formed


def matching_files(pattern: str, workspace: str, confined: bool) -> list[str]:
    root = os.path.realpath(workspace)
    if "\0" in pattern or (confined and (os.path.isabs(pattern) or ".." in pattern)):
        raise InputError(f"for_each: {pattern!r} is not a pattern inside the workspace.")
    names = sorted(islice(glob.iglob(pattern, root_dir=root, recursive=True), limits.STEPS + 1))
    for name in (name for name in names if name != well_formed(name)):
        raise InputError(f"for_each: the name {os.fsencode(name)!r} is not UTF-8. Rename that file.")
    return [
        name
        for name in names
        if not confined or Path(os.path.realpath(f"{root}/{name}")).is_relative_to(root)
    ]
