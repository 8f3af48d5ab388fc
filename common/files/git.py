"""Git's own files, read and written without running anything that a repository names."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection
from pathlib import Path


def repository_of(path: str) -> str:
    """The outermost `.git` or bare repository that a relative path is, or is in. Empty if there is none."""
    names = path.split("/")
    depth = next((depth for depth, name in enumerate(names, 1) if name.endswith(".git")), 0)
    return "/".join(names[:depth])


def is_index(path: str) -> bool:
    return path.endswith("/index") and ".git" in path.split("/")


def staged(repository: Path, index: Path) -> dict[str, bytes] | None:
    """An index without the file times that git keeps in it to save work. None if it is no index."""
    listing = run(f"--git-dir={repository}", "ls-files", "--stage", "-v", "-z", GIT_INDEX_FILE=str(index))
    if listing is None:
        return None
    entries: dict[str, bytes] = {}
    for entry in filter(None, listing.split(b"\0")):
        facts, _, name = entry.partition(b"\t")
        entries[os.fsdecode(name)] = entries.get(os.fsdecode(name), b"") + facts
    return entries


def marked(repository: Path, index: bytes, paths: Collection[str], is_skipped: bool) -> bytes | None:
    """An index that makes git pass over these files, or no longer. None if it lacks one of them."""
    with tempfile.TemporaryDirectory() as folder:
        # An empty work tree gives the repository's filters nothing to run on.
        (file := Path(folder, "index")).write_bytes(index)
        (empty := Path(folder, "tree")).mkdir()
        places = "-C", str(empty), f"--git-dir={repository}", f"--work-tree={empty}"
        flag = "--skip-worktree" if is_skipped else "--no-skip-worktree"
        command = "-c", "core.splitIndex=false", "update-index", flag, "--", *paths
        return None if run(*places, *command, GIT_INDEX_FILE=str(file)) is None else file.read_bytes()


def run(*arguments: str, **variables: str) -> bytes | None:
    """What git prints. None if it fails, or is not installed."""
    if (program := shutil.which("git")) is None:
        return None
    done = subprocess.run(
        [program, "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        cwd="/",
        env={"HOME": os.path.expanduser("~"), "GIT_NO_LAZY_FETCH": "1", **variables},
    )
    return None if done.returncode else done.stdout
