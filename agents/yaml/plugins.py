"""Loads the Python that an agent file names."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from switchboard.common.errors import InputError, Place, describe, did_you_mean, dotted


def load_object(reference: str, folder: Path, place: Place) -> Any:
    """`FILE.py:NAME`, with the file relative to `folder`, or `MODULE:NAME`."""
    source, _, name = reference.rpartition(":")
    if not source:
        raise InputError(f"{dotted(place)}: write it as FILE.py:NAME or MODULE:NAME.", place)
    is_file = source.endswith(".py")
    home = str((folder / source).parent if is_file else folder)
    if home not in sys.path:
        sys.path.append(home)
    try:
        names = vars(_from_file(folder / source) if is_file else importlib.import_module(source))
    except (Exception, SystemExit) as error:
        raise InputError(f"{dotted(place)}: cannot load {source}: {describe(error)}", place) from None
    if name not in names:
        hint = did_you_mean(name, (each for each in names if not each.startswith("_")))
        raise InputError(f"{dotted(place)}: {source} has no '{name}'. {hint}", place)
    return names[name]


def _from_file(path: Path) -> ModuleType:
    """A file runs once per version, so the skills in it share its state."""
    name = f"_skill_{hash((path, path.stat().st_mtime_ns)) & 0xFFFFFFFF:x}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
