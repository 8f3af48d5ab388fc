"""What a sandbox shows of the machine, as bubblewrap's arguments."""

import os
import pwd
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from switchboard.common import limits
from switchboard.common.paths import project_dir
from switchboard.common.process.sandbox import git
from switchboard.common.process.sandbox.hidden import secrets_in
from switchboard.common.process.sandbox.tools import SYSTEM, is_system, tools_of
from switchboard.common.secrets.known import is_secret_name, looks_random
from switchboard.common.secrets.markers import redact

_TEMPORARY = (Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"))
_CACHES = {"TMPDIR": "/tmp", "XDG_CACHE_HOME": "/tmp/.cache", "npm_config_cache": "/tmp/.npm"}
_PROCESSORS = "/sys/devices/system/cpu"


class View:
    """All that it does not name is absent."""

    def __init__(self, workspace: Path, environment: Mapping[str, str]) -> None:
        self._workspace = workspace
        self.homes = _homes(environment)
        self._private = self.homes | {project_dir().resolve()}
        own = self._private | {workspace, *_TEMPORARY, Path("/run")}
        self.tools = tools_of(environment, workspace, self.homes, own)
        self.environment = _without_secrets(environment) | _CACHES

    def arguments(self, overlay: list[str]) -> list[str]:
        """`overlay` mounts the workspace. A later mount covers an earlier one."""
        covered = sorted(each for each in self._private if self._needs_cover(each))
        shown = [each for each in sorted(self.tools) if self._needs_mount(each, covered)]
        shown += git.folders_outside(self._workspace)
        mounts: list[tuple[object, ...]] = [*_system(), ("--proc", "/proc"), ("--dev", "/dev")]
        mounts += [("--size", limits.TEMPORARY_BYTES, "--tmpfs", each) for each in _TEMPORARY]
        mounts += [("--tmpfs", each) for each in covered]
        mounts += [("--ro-bind-try", each, each) for each in (_PROCESSORS, *shown)]
        mounts += map(_mask, self._masked(shown, covered))
        mounts.append(tuple(overlay))
        # A write there must fail, and not seem to work.
        mounts += [("--remount-ro", each) for each in (*covered, "/dev", "/")]
        return [str(word) for mount in mounts for word in mount]

    def _needs_cover(self, folder: Path) -> bool:
        is_shared = folder in (*SYSTEM, *_TEMPORARY) or len(folder.parts) == 1
        return not is_shared and not folder.is_relative_to(self._workspace) and os.path.isdir(folder)

    def _needs_mount(self, tool: Path, covered: list[Path]) -> bool:
        is_there = is_system(tool) and not any(each in tool.parents for each in covered)
        return not is_there and not tool.is_relative_to(self._workspace)

    def _masked(self, shown: list[Path], covered: list[Path]) -> Iterator[Path]:
        """A mount that is read-only would still let a command read a key, or connect to a socket."""
        places = {*_private_settings(int(time.monotonic() // 60)), *_bound_sockets()}
        places.update(path for tool in shown for path in secrets_in(tool) if not path.is_symlink())
        for place in sorted(places):
            above = set(place.parents)
            is_visible = not above.isdisjoint(shown) or (is_system(place) and above.isdisjoint(covered))
            if is_visible and above.isdisjoint(places) and os.path.exists(place):
                yield place


def _homes(environment: Mapping[str, str]) -> frozenset[Path]:
    homes = [environment.get("HOME", "")]
    with suppress(KeyError):  # a container's user may have no entry
        homes.append(pwd.getpwuid(os.getuid()).pw_dir)
    named = [Path(os.path.normpath(home)) for home in homes if os.path.isabs(home)]
    return frozenset([*named, *(Path(os.path.realpath(home)) for home in named)])


def _without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    def is_secret(name: str, value: str) -> bool:
        if name.isupper() and name.endswith(("PATH", "HOME")):  # a folder's name may look like anything
            return False
        is_token = looks_random(value) and not value.startswith(("/", "-"))
        return is_token or is_secret_name(name) or redact(value) != value

    return {name: value for name, value in environment.items() if not is_secret(name, value)}


def _system() -> Iterator[tuple[object, ...]]:
    for folder in SYSTEM:
        if folder.is_symlink():
            yield "--symlink", os.readlink(folder), folder
        elif folder.is_dir():
            yield "--ro-bind", folder, folder


def _mask(place: Path) -> tuple[object, ...]:
    if place.is_dir():
        return "--tmpfs", place, "--remount-ro", place
    return "--ro-bind", os.devnull, place


@lru_cache(maxsize=1)
def _private_settings(_minute: int) -> list[Path]:
    """What this user may read in /etc, and others may not. For root, that is the machine's keys."""
    found = []
    for parent, folders, files in os.walk("/etc"):
        for name in (*folders, *files):
            path = os.path.join(parent, name)
            with suppress(OSError):
                if not os.lstat(path).st_mode & stat.S_IROTH and os.access(path, os.R_OK):
                    found.append(Path(path))
    return found


def _bound_sockets() -> Iterator[Path]:
    rows = (line.split(maxsplit=7) for line in Path("/proc/net/unix").read_bytes().splitlines())
    for name in {row[7] for row in rows if row[7:] and row[7].startswith(b"/")}:
        yield Path(os.path.realpath(os.fsdecode(name)))
