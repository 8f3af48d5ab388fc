"""Locks in the state folder say what runs. One ends with its holder however that dies, and is not copied."""

import fcntl
from pathlib import Path

PAUSE = "pause.lock"  # while a command holds it, the router sends no new step


def is_held(path: Path) -> bool:
    """Whether some process has the file's exclusive lock."""
    try:
        with open(path) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
