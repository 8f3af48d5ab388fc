"""What git needs in a sandbox, and what it leaves there."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path


def folders_outside(workspace: Path) -> list[Path]:
    """The repository of which the workspace is a worktree, if that repository says so too."""
    with suppress(OSError, ValueError, RuntimeError):
        own = (workspace / (workspace / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
        repository = own.parent.parent
        is_apart = not (repository.is_relative_to(workspace) or workspace.is_relative_to(repository))
        if is_apart and (own / (own / "gitdir").read_text().strip()).samefile(workspace / ".git"):
            return [repository]
    return []


def identity(environment: Mapping[str, str]) -> bytes:
    """The user's name and address as a configuration. The rest of their own may hold tokens."""
    home = environment.get("HOME", "/")
    settings = environment.get("XDG_CONFIG_HOME") or os.path.join(home, ".config")
    files = (os.path.join(settings, "git", "config"), os.path.join(home, ".gitconfig"))
    return b"".join(_identity(file, os.stat(file).st_ctime_ns) for file in files if os.path.isfile(file))


def staged(repository: Path, index: Path) -> dict[str, bytes] | None:
    """An index without the file times that git keeps in it to save work. None if it is no index."""
    listing = _git(f"--git-dir={repository}", "ls-files", "--stage", "-v", "-z", GIT_INDEX_FILE=str(index))
    if listing is None:
        return None
    entries: dict[str, bytes] = {}
    for entry in filter(None, listing.split(b"\0")):
        facts, _, name = entry.partition(b"\t")
        entries[os.fsdecode(name)] = entries.get(os.fsdecode(name), b"") + facts
    return entries


@lru_cache(maxsize=8)
def _identity(file: str, _changed: int) -> bytes:
    found = _git("config", "--file", file, "--includes", "-z", "--get-regexp", r"^user\.(name|email)$") or b""
    lines = []
    for setting in filter(None, found.split(b"\0")):
        name, _, value = setting.removeprefix(b"user.").partition(b"\n")
        quoted = value.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b" ")
        lines.append(b'[user]\n%b = "%b"\n' % (name, quoted))
    return b"".join(lines)


def _git(*arguments: str, **variables: str) -> bytes | None:
    """This runs outside the sandbox, so it starts no program that a configuration names."""
    if (program := shutil.which("git")) is None:
        return None
    done = subprocess.run(
        [program, "-c", "core.fsmonitor=false", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        cwd="/",
        env={"HOME": os.path.expanduser("~"), "GIT_NO_LAZY_FETCH": "1", **variables},
    )
    return None if done.returncode else done.stdout
