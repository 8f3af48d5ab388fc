"""Reads and changes files inside the workspace."""

import asyncio
import os
import shutil
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from switchboard import Agent, Context, Prompt
from switchboard.agents.shared.protected_files import confirm_access
from switchboard.common.errors import InputError
from switchboard.common.files import globs
from switchboard.common.files.changes import Change, explained, locate, plan_change
from switchboard.common.files.saving import append_to_file, make_folders, replace_file
from switchboard.common.files.textfile import load
from switchboard.common.protocol.messages import ADVANCED

agent = Agent(
    "file_op",
    "Reads and changes files in the workspace.",
    concurrency=8,
    uses_workspace=True,
    uses_previous=False,
)

_changes = threading.Lock()  # so that parallel edits of one file all land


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
    with _changing(ctx, "write", path, content=content) as change:
        replace_file(change.target, change.data, ctx.umask)
    return f"Wrote {len(change.data):,} bytes to {path}."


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
    with _changing(ctx, "append", path, content=content) as change:
        append_to_file(change.target, change.data, ctx.umask)
    return f"Appended {len(change.data):,} bytes to {path}."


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
    with _changing(ctx, "edit", path, old=old, new=new, all=all) as change:
        replace_file(change.target, change.data, ctx.umask)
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
    target = locate(ctx.workspace, path)
    with _changes, explained(path):
        make_folders(target, ctx.umask)
    _report(ctx, target)
    return f"Created {path}."


@agent.action(risk="write", examples=[{"request": "Remove old.log", "input": {"path": "old.log"}}])
@_guarded
def delete(path: str, ctx: Context, recursive: Annotated[bool, ADVANCED] = False) -> str:
    """Delete a file or an empty folder."""
    with _changing(ctx, "delete", path, recursive=recursive) as change:
        if change.target.is_symlink() or not change.target.is_dir():
            change.target.unlink()
        else:
            shutil.rmtree(change.target)
    return f"Deleted {path}."


@contextmanager
def _changing(ctx: Context, op: str, path: str, **fields: Any) -> Iterator[Change]:
    with _changes:
        change = plan_change(ctx.workspace, op, path, fields)
        with explained(path):
            yield change
    if op != "delete":
        _report(ctx, change.target)


def _report(ctx: Context, target: Path) -> None:
    ctx.report("artifactRef", os.path.relpath(target, os.path.realpath(ctx.workspace)))


def main() -> None:
    agent.serve()
