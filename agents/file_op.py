"""Reads and changes files inside the workspace."""

import asyncio
import os
import shutil
import stat
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from agents.own_files import confirm_access
from common import Agent, Context, Prompt, globs
from common.errors import InputError
from common.files import TextFile, explained, load, locate, require_file
from common.paths import STATE, write_atomic
from common.protocol import ADVANCED
from common.secrets import REDACTED, redact

agent = Agent(
    "file_op",
    "Reads and changes files in the workspace.",
    concurrency=8,
    uses_workspace=True,
    uses_previous=False,
)

_changes = threading.Lock()  # so that parallel edits of one file all land
_UMASK = os.umask(0o022)
os.umask(_UMASK)


def _guarded(change: Callable[..., str]) -> Callable[..., Coroutine[Any, Any, str]]:
    """A model's change to a file that Switchboard would run or obey counts as `execute`."""

    @wraps(change)
    async def action(path: str, ctx: Context, **fields: Any) -> str:
        target = locate(ctx.workspace, path, follow=change.__name__ != "delete")
        await confirm_access(ctx, ctx.workspace, path, target, "write")
        work = asyncio.create_task(asyncio.to_thread(change, path=path, ctx=ctx, **fields))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            return await work  # a thread cannot be stopped, so the step says what really happened

    return action


@agent.action(examples=[{"request": "Show me notes.txt", "input": {"path": "notes.txt"}}])
async def read(path: str, ctx: Context) -> str:
    """Read a text file."""
    target = locate(ctx.workspace, path)
    await confirm_access(ctx, ctx.workspace, path, target, "read")
    with explained(path):
        return (await asyncio.to_thread(load, target)).text


@agent.action(
    risk="write",
    examples=[{"request": "Save the word hello to hi.txt", "input": {"path": "hi.txt", "content": "hello"}}],
)
@_guarded
def write(path: str, content: Prompt, ctx: Context) -> str:
    """Save text to a file, replacing what it held."""
    with _changing(ctx, path) as target:
        if path.endswith("/"):
            raise InputError("this names a folder, not a file.")
        if REDACTED in content and target.is_file() and redact(old := load(target).text) != old:
            raise InputError(f"this would replace a key in the file with {REDACTED}. Use `edit`.")
        _replace(target, data := content.encode())
    return f"Wrote {len(data):,} bytes to {path}."


@agent.action(
    risk="write",
    examples=[
        {
            "request": "Add the line buy milk to todo.txt",
            "input": {"path": "todo.txt", "content": "buy milk\n"},
        }
    ],
)
@_guarded
def append(path: str, content: Prompt, ctx: Context) -> str:
    """Add text to the end of a file."""
    with _changing(ctx, path) as target:
        saved = load(target, head=True) if target.exists() else TextFile()
        data = saved.fitted(content).encode(saved.encoding)
        # In place, so that a long log costs nothing and other programs can append to it too.
        with target.open("ab", buffering=0) as file:
            size, written = file.tell(), 0
            try:
                while written < len(data):
                    written += file.write(data[written:])
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise
    return f"Appended {len(data):,} bytes to {path}."


@agent.action(
    risk="write",
    examples=[
        {
            "request": "In app.ini change red to blue",
            "input": {"path": "app.ini", "old": "red", "new": "blue"},
        }
    ],
)
@_guarded
def edit(path: str, old: str, new: str, ctx: Context, all: Annotated[bool, ADVANCED] = False) -> str:
    """Replace one exact piece of text in a file."""
    with _changing(ctx, path, create=False) as target:
        saved = load(target)
        _replace(target, saved.encode(saved.edited(old, new, all)))
    return f"Edited {path}."


@agent.action(name="list", examples=[{"request": "Which files are in docs?", "input": {"path": "docs"}}])
def list_folder(ctx: Context, path: str = ".", pattern: Annotated[str, ADVANCED] = "*") -> list[str]:
    """List the files in a folder."""
    root, folder = locate(ctx.workspace, "."), locate(ctx.workspace, path or ".")
    with explained(path):
        if not folder.is_dir():
            raise InputError("this is a file, not a folder." if folder.exists() else "no such folder.")
        found = globs.find(pattern, folder, inside=root, hidden=True)
    names = []
    for entry in map(folder.joinpath, found):
        with suppress(InputError):  # leaves out the state folder
            locate(root, str(entry), follow=False)
            name = entry.relative_to(root)
            names.append(os.fsencode(name).decode(errors="replace") + ("/" if os.path.isdir(entry) else ""))
    if not names:
        ctx.progress(f"Nothing in {path or '.'} matches {pattern}\n")
    return sorted(names)


@agent.action(
    risk="write", examples=[{"request": "Make a folder called drafts", "input": {"path": "drafts"}}]
)
def mkdir(path: str, ctx: Context) -> str:
    """Create a folder."""
    with _changing(ctx, path) as target:
        target.mkdir(exist_ok=True)
    return f"Created {path}."


@agent.action(risk="write", examples=[{"request": "Remove old.log", "input": {"path": "old.log"}}])
@_guarded
def delete(path: str, ctx: Context, recursive: Annotated[bool, ADVANCED] = False) -> str:
    """Delete a file or an empty folder."""
    target = locate(ctx.workspace, path, follow=False)
    with _changes, explained(path):
        if target.is_symlink() or not target.is_dir():
            target.unlink()
        elif target == locate(ctx.workspace, "."):
            raise InputError("the workspace itself cannot be deleted.")
        elif not recursive and any(target.iterdir()):
            raise InputError("the folder is not empty. Set `recursive` to delete it with its files.")
        elif any(name.casefold() == STATE for _, folders, _ in os.walk(target) for name in folders):
            raise InputError(f"it holds a {STATE}/ folder, which is Switchboard's own state.")
        else:
            shutil.rmtree(target)
    return f"Deleted {path}."


@contextmanager
def _changing(ctx: Context, path: str, create: bool = True) -> Iterator[Path]:
    target = locate(ctx.workspace, path)
    with _changes, explained(path):
        if create and not target.parent.exists():
            target.parent.mkdir(parents=True)
        yield target
    ctx.report("artifactRef", os.path.relpath(target, os.path.realpath(ctx.workspace)))


def _replace(target: Path, data: bytes) -> None:
    mode = 0o666 & ~_UMASK
    if os.path.lexists(target):
        require_file(target)
        if not os.access(target, os.W_OK):  # a rename would not notice
            raise InputError("the file is read-only.")
        mode = stat.S_IMODE(target.stat().st_mode)
    write_atomic(target, data, mode)


def main() -> None:
    agent.serve()
