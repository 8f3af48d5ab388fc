"""What the programs on a PATH need of the machine, beyond its system folders."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

SYSTEM = tuple(
    map(
        Path,
        ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store", "/snap"],
    )
)
_PROGRAM_FOLDERS = ("bin", "sbin", "shims")
# The folder above a `bin` may be anything, so only these parts of it are taken for an installation's.
_PARTS = (
    *_PROGRAM_FOLDERS,
    *("lib", "lib64", "libexec", "include", "share"),
    *("versions", "version", "plugins", "pyenv.d", "installs"),  # pyenv, rbenv, asdf and mise
    *("registry", "git", "pkg", "Cellar", "opt"),  # cargo, go and Homebrew
)
_WHOLE_IF = ("pyvenv.cfg", "conda-meta", "pkg/tool", "jmods")
_INTERPRETER = re.compile(r"(python|pypy)[\d.]*t?")
_LINKS = 8


def tools_of(
    environment: Mapping[str, str], workspace: Path, homes: frozenset[Path], own: frozenset[Path]
) -> frozenset[Path]:
    """None of them is, or holds, one of the user's `own` folders."""
    folders = [Path(os.path.normpath(entry)) for entry in environment["PATH"].split(os.pathsep)]
    stamps = []
    for folder in dict.fromkeys(folders):
        with suppress(OSError):
            if folder.is_absolute():
                stamps.append((folder, folder.stat().st_ctime_ns, folder.parent.stat().st_ctime_ns))
    return _tools_in(tuple(stamps), workspace, homes, own, environment.get("RUSTUP_HOME"))


def is_system(path: Path) -> bool:
    return not set(SYSTEM).isdisjoint((path, *path.parents))


@lru_cache(maxsize=16)
def _tools_in(
    stamps: tuple[tuple[Path, int, int], ...],
    workspace: Path,
    homes: frozenset[Path],
    own: frozenset[Path],
    rustup: str | None,
) -> frozenset[Path]:
    too_wide = {above for place in own for above in (place, *place.parents)}
    found: set[Path] = set()
    for folder, *_ in stamps:
        # A model may have made the workspace's links, so of those only a virtual environment's are followed.
        programs = set(_linked_programs(folder, only_interpreters=_leads_through(workspace, folder)))
        found |= programs
        for each in {folder, *(path.parent for path in programs if path.parent.name in _PROGRAM_FOLDERS)}:
            found.update(_installation(each, homes, too_wide))
        if (folder / "rustup").exists():
            found.update([Path(rustup)] if rustup else (home / ".rustup" for home in homes))
    narrow: set[Path] = set()
    for path in filter(os.path.exists, found):
        names = _names_of(path, workspace)
        if too_wide.isdisjoint(names):
            narrow.update(name for name in names if not is_system(name) or not own.isdisjoint(name.parents))
    return frozenset(path for path in narrow if narrow.isdisjoint(path.parents))


def _names_of(path: Path, workspace: Path) -> list[Path]:
    real = Path(os.path.realpath(path))
    if not _leads_through(workspace, path):
        return [path, real]
    is_followed = real.is_relative_to(workspace) or os.path.isfile(real / "pyvenv.cfg")
    return [real] if is_followed else []


def _leads_through(workspace: Path, path: Path) -> bool:
    """Also by way of a link from elsewhere, and whatever it leads to after that."""
    place, left = Path("/"), list(reversed(path.parts))
    for _ in range(_LINKS * len(left)):
        if not left:
            break
        place = Path(os.path.normpath(place / left.pop()))
        if workspace in place.parents:
            return True
        if os.path.islink(place):
            left += reversed(place.readlink().parts)
            place = place.parent
    return bool(left)


def _installation(folder: Path, homes: frozenset[Path], too_wide: set[Path]) -> Iterator[Path]:
    yield folder
    prefix = folder.parent
    if folder.name not in _PROGRAM_FOLDERS or prefix in too_wide:
        return
    if prefix.parent in homes and prefix.name == ".local":  # its `share` holds every program's data
        yield prefix / "lib"
    elif any(os.path.exists(prefix / sign) for sign in _WHOLE_IF):
        yield prefix
    else:
        yield from (prefix / part for part in _PARTS)


def _linked_programs(folder: Path, only_interpreters: bool) -> Iterator[Path]:
    """Each place on the way from a link in the folder to its program."""
    with suppress(OSError), os.scandir(folder) as entries:
        for link in [entry.path for entry in entries if entry.is_symlink()]:
            if not (os.path.isfile(link) and os.access(link, os.X_OK)):
                continue
            if only_interpreters and not _INTERPRETER.fullmatch(os.path.basename(os.path.realpath(link))):
                continue
            for _ in range(_LINKS):
                if not os.path.islink(link):
                    break
                above, name = os.path.split(os.path.join(os.path.dirname(link), os.readlink(link)))
                # After a link, `..` leads elsewhere than it reads.
                link = os.path.join(os.path.realpath(above) if ".." in above.split("/") else above, name)
                yield Path(link)
