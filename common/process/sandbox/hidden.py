"""The files that a sandbox does not show, since they may hold keys."""

import json
import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from switchboard.common.files.changes.items import is_settled, parents
from switchboard.common.paths import STATE, project_dir
from switchboard.common.secrets.key_files import LIKELY_NAME, SECRET_NAME, is_key_file_name
from switchboard.common.secrets.known import is_secret_name
from switchboard.common.secrets.markers import redact

_WRITTEN_SETTING = re.compile(r"""\b(\w+) *= *["'](?!\$\{|["'])""")
_JSON_KEY = re.compile(
    r'(?i)"(\w{0,40}secret\w{0,40}|password|auth|(access|refresh|identity)?_?token|api_?key)"\s*:\s*'
    r'"(?=[^"]*\d|[^"]{16})(?![$<{])[!#-~]+"'  # neither a word, a sentence nor a placeholder
)
_NOT_THE_USERS = ("node_modules", "site-packages", "__pycache__", ".git")
_LOOKED_AT_BYTES = 1 << 20


class _Listing(NamedTuple):
    stamp: tuple[int, int] | None  # none if the folder may still change within the same tick of its clock
    names: frozenset[str]
    folders: list[str]
    suspects: list[Path]


@dataclass
class _Memory:
    listings: dict[str, _Listing]  # replaced whole, so that commands can share it with no lock


class Survey:
    """A workspace as a command finds it. Only the folders that changed since the last one are read."""

    def __init__(self, workspace: Path, homes: Collection[Path], tools: Collection[Path]) -> None:
        self._root = workspace
        self._homes = frozenset(homes)
        self._began = time.time_ns()
        self._statuses: dict[str, os.stat_result] = {}  # of the folders that are listed
        root = os.open(workspace, os.O_RDONLY)
        try:
            self._listings = self._list_folders(root)
        finally:
            os.close(root)
        suspects = [path for listing in self._listings.values() for path in listing.suspects]
        secret = [path for path in suspects if self._is_secret(path)]
        holders = {above for tool in tools for above in tool.parents}
        places = {place for path in secret for place in _beside(path, tools, holders)}
        project = project_dir().resolve()
        places |= self._other_names([*secret, project / STATE, project / ".env"])
        top = os.path.join(workspace, "")
        inside = {path.removeprefix(top) for path in map(str, places - {workspace}) if path.startswith(top)}
        self.hidden = {path for path in inside if inside.isdisjoint(parents(path))}

    def had(self, path: str) -> bool:
        folder, name = os.path.split(path)
        listing = self._listings.get(folder or ".")
        return listing is not None and name in listing.names

    def is_replaced(self, folder: str) -> bool:
        """Whether what is there now is not the folder that was there."""
        try:
            now = (self._root / folder).lstat()
        except OSError:
            return True
        if folder in self._statuses:
            return now.st_ino != self._statuses[folder].st_ino
        if self._is_new(folder):
            return True
        # Of a folder that is not listed, only the times tell: a move sets one, and a new file in it both.
        return now.st_ctime_ns >= self._began and now.st_ctime_ns != now.st_mtime_ns

    def mode_of(self, folder: str) -> int | None:
        """With the bits of its type. None if it was not there, or is not listed."""
        return self._statuses[folder].st_mode if folder in self._statuses else None

    def may_have_new_mode(self, folder: str) -> bool:
        try:
            now = (self._root / folder).lstat()
        except OSError:
            return True
        if folder in self._statuses:
            return now.st_mode != self.mode_of(folder)
        return self._is_new(folder) or now.st_ctime_ns >= self._began

    def _is_new(self, path: str) -> bool:
        return (os.path.dirname(path) or ".") in self._listings and not self.had(path)

    def _list_folders(self, root: int) -> dict[str, _Listing]:
        """By their paths from `root`, which saves the kernel the way there for each."""
        memory = _memory_of(self._root, self._homes)
        earlier, listings, pending = memory.listings, {}, ["."]
        while pending:
            folder = pending.pop()
            try:
                status = self._statuses[folder] = os.stat(folder, dir_fd=root)
                listing = earlier.get(folder)
                if listing is None or listing.stamp != (status.st_ino, status.st_ctime_ns):
                    listing = self._list(folder, status)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:  # its files may still open by name
                listing = _Listing(None, frozenset(), [], [self._root / folder])
            listings[folder] = listing
            pending += listing.folders
        memory.listings = listings
        return listings

    def _list(self, folder: str, status: os.stat_result) -> _Listing:
        stamp = (status.st_ino, status.st_ctime_ns) if is_settled(status) else None
        place = self._root / folder
        is_home, is_dockers = place in self._homes, place.name == ".docker"
        prefix = "" if folder == "." else f"{folder}/"
        names, folders, suspects = [], [], []
        with os.scandir(place) as entries:
            for entry in entries:
                name = entry.name
                names.append(name)
                if (is_home and _is_setting(name)) or SECRET_NAME.fullmatch(name):
                    suspects.append(place / name)
                elif entry.is_dir(follow_symlinks=False):
                    if name not in _NOT_THE_USERS:
                        folders.append(prefix + name)
                elif LIKELY_NAME.fullmatch(name) or (is_dockers and name == "config.json"):
                    suspects.append(place / name)
        return _Listing(stamp, frozenset(names), folders, suspects)

    def _is_secret(self, path: Path) -> bool:
        if SECRET_NAME.fullmatch(path.name) or self._is_home_setting(path) or not os.path.isfile(path):
            return not os.path.exists(path / "pyvenv.cfg")  # some call their virtual environment `.env`
        with suppress(OSError), path.open("rb") as file:
            data = file.read(_LOOKED_AT_BYTES)
            text = data.decode(json.detect_encoding(data), errors="replace")
            has_setting = any(map(is_secret_name, _WRITTEN_SETTING.findall(text)))
            has_key = "PRIVATE KEY" in text or bool(_JSON_KEY.search(text))
            return has_setting or has_key or redact(text) != text
        return True

    def _is_home_setting(self, path: Path) -> bool:
        return _is_setting(path.name) and path.parent in self._homes

    def _other_names(self, secret: list[Path]) -> set[Path]:
        """What they link to, and their hard links, which take a search that few workspaces need."""
        named = [path for path in secret if is_key_file_name(path.name) or not self._is_home_setting(path)]
        named += [file for path in named if path.name != STATE for file in _files_in(path)]
        found = {path.resolve() if path.is_symlink() else path for path in filter(os.path.exists, named)}
        with suppress(OSError):
            linked = {each.st_ino for path in found if path.is_file() and (each := path.stat()).st_nlink > 1}
            for folder in self._listings if linked else ():
                with suppress(OSError), os.scandir(self._root / folder) as entries:
                    found.update(Path(entry) for entry in entries if entry.inode() in linked)
        return found


def hidden_in(workspace: Path) -> set[str]:
    """The paths in a workspace that may hold keys, by their own name or by another that they have."""
    return Survey(workspace.resolve(), homes=(), tools=()).hidden


def secrets_in(tool: Path) -> list[Path]:
    """At its top. The rest of an installation is not the user's."""
    with suppress(OSError):
        return [tool / name for name in os.listdir(tool) if SECRET_NAME.fullmatch(name)]
    return []


def _files_in(place: Path) -> Iterator[Path]:
    for folder, _, names in os.walk(place):
        yield from (Path(folder, name) for name in names)


def _is_setting(name: str) -> bool:
    """Of what a home folder holds."""
    return name.startswith(".") or name == "snap"


@lru_cache(maxsize=8)
def _memory_of(_workspace: Path, _homes: frozenset[Path]) -> _Memory:
    return _Memory({})


def _beside(place: Path, tools: Collection[Path], holders: Collection[Path]) -> Iterator[Path]:
    """All of a place but the tools in it."""
    if place in tools:
        yield from secrets_in(place)
    elif place not in holders or place.is_symlink():
        yield place
    else:
        for entry in place.iterdir():
            yield from _beside(entry, tools, holders)
