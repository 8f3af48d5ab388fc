"""Where a project keeps its state. The project is `SWITCHBOARD_PROJECT`, or else the current folder."""

import fcntl
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

STATE = ".switchboard"
DRAFT = ".switchboard-"  # starts the name of a file that exists only while another is saved


def project_dir() -> Path:
    return Path(_project())


def _project() -> str:
    return os.environ.get("SWITCHBOARD_PROJECT") or os.getcwd()


def state_dir(project: Path | None = None) -> Path:
    """The state folder, created on first use: private to the user, and ignored by git."""
    folder = (project or project_dir()) / STATE
    if not (folder / ".gitignore").exists():
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    return folder


def is_temporary() -> bool:
    """Whether this dataflow was started for one command, and so leaves other runs alone."""
    return bool(os.environ.get("SWITCHBOARD_TEMPORARY"))


def current_umask() -> int:
    if sys.platform == "linux":  # setting it, the only other way to read it, would affect other threads
        return int(Path("/proc/self/status").read_bytes().partition(b"\nUmask:")[2].split()[0], 8)
    umask = os.umask(0o077)
    os.umask(umask)
    return umask


def write_atomic(
    path: Path, data: bytes, mode: int = 0o600, prepare: Callable[[Path], None] | None = None
) -> None:
    """Replaces a file whole or not at all. `prepare` gets the new file before it takes the name."""
    draft = path.with_name(DRAFT + os.urandom(8).hex())
    handle = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(handle, "wb") as file:
            file.write(data)
            file.flush()
            if prepare:
                prepare(draft)
            os.fsync(handle)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise


def try_lock(path: Path) -> int | None:
    """Locks a file until the returned descriptor closes or the process ends. None if it is taken."""
    handle = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(handle)
        return None
    return handle


def claim(node: str) -> bool:
    """Makes this process the project's only such node. False, with a message, if another dataflow has one."""
    for _ in range(40):  # a command that looks whether the lock is held holds it for a moment
        if try_lock(state_dir() / f"{node}.lock") is not None:
            return True
        time.sleep(0.05)
    print(f"Refused: another dataflow is using {state_dir()}. `switchboard down` stops it.", file=sys.stderr)
    return False


def stored_workspace(folder: Path) -> str:
    """A folder inside the project is stored relative to it, so that it follows when the project moves."""
    folder, project = folder.resolve(), project_dir().resolve()
    return str(folder.relative_to(project) if folder.is_relative_to(project) else folder)


def workspace_path(stored: str) -> str:
    return stored and os.path.normpath(os.path.join(_project(), stored))
