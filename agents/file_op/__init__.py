"""Reads and changes files inside the workspace."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import wraps
from typing import Annotated, Any

from pydantic import Field

from switchboard import ADVANCED, Agent, Context, File, InputError, Preview, Prompt
from switchboard.agents.file_op import changes, reading
from switchboard.agents.file_op.outline import draw
from switchboard.agents.file_op.searching import Hit, Search
from switchboard.agents.file_op.skills import Skills
from switchboard.agents.file_op.walk import locate_folder, shown
from switchboard.agents.shared.protected_files import confirm_access
from switchboard.agents.shared.workspace import locate
from switchboard.documents import DocumentReader
from switchboard.files import ChangeSet, StaleError, explained, globs

agent = Agent(
    "file_op",
    "Reads and changes files in the workspace.",
    concurrency=8,
    uses_workspace=True,
    uses_previous=False,
)

Content = Annotated[str | File, Field(json_schema_extra={"x-prompt": True})]
Span = Annotated[str, Field(coerce_numbers_to_str=True)]

_TRIES = 5

_one_at_a_time = threading.Lock()  # so that parallel edits of one file all land


def _guarded(change: Callable[..., str]) -> Callable[..., Coroutine[Any, Any, str]]:
    """A model's change to a file that Switchboard would run or obey counts as `execute`."""

    def alone(**arguments: Any) -> str:
        with _one_at_a_time:
            for _ in range(_TRIES - 1):
                with suppress(StaleError):  # another program wrote while the change was worked out
                    return change(**arguments)
            return change(**arguments)

    @wraps(change)
    async def action(path: str, ctx: Context, **fields: Any) -> str:
        target = locate(ctx.workspace, path, follow=change.__name__ != "delete")
        await confirm_access(ctx, ctx.workspace, path, target, "write")
        work = asyncio.create_task(asyncio.to_thread(alone, path=path, ctx=ctx, **fields))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            return await work  # a thread cannot be stopped, so the step says what really happened

    return action


@agent.action(examples=[{"request": "Show me notes.txt", "input": {"path": "notes.txt"}}])
async def read(
    path: str | File,
    ctx: Context,
    lines: Span = "",
    pages: Span = "",
    sheet: Span = "",
    raw: Annotated[bool, ADVANCED] = False,
) -> str | File:
    """Read a text, PDF, Office or picture file: all of it, or a range such as 20-80."""
    if isinstance(path, File):
        target, path = await asyncio.to_thread(getattr, path, "path"), path.name
    else:
        target = locate(ctx.workspace, path)
        await confirm_access(ctx, ctx.workspace, path, target, "read")
    with explained(path), DocumentReader() as documents:
        if not (lines or pages or sheet):
            return await asyncio.to_thread(reading.whole, target, path, raw, documents)
        if raw:
            raise InputError("`raw` gives the whole file. Leave out `lines`, `pages` and `sheet`.")
        return await asyncio.to_thread(reading.read, target, lines, pages, sheet, documents)


@agent.action(examples=[{"request": "Which files mention the deposit?", "input": {"query": "deposit"}}])
async def search(
    query: Annotated[str, Field(max_length=1000)],
    ctx: Context,
    path: str = ".",
    limit: Annotated[int, ADVANCED, Field(ge=1, le=1000)] = 30,
) -> list[Hit]:
    """Find words or a regex in files and documents, except hidden or ignored ones. path may be a glob."""
    with DocumentReader() as documents:
        return await asyncio.to_thread(Search(ctx, query, limit, documents).run, path or ".")


@agent.action(examples=[{"request": "How is the folder src laid out?", "input": {"path": "src"}}])
def tree(ctx: Context, path: str = ".", limit: Annotated[int, ADVANCED, Field(ge=1, le=10_000)] = 200) -> str:
    """Show a folder with its subfolders."""
    return draw(ctx, path, limit)


@agent.action(
    risk="write",
    atomic=True,
    examples=[{"request": "Save the word hello to hi.txt", "input": {"path": "hi.txt", "content": "hello"}}],
)
@_guarded
def write(path: str, content: Content, ctx: Context) -> str:
    """Save text to a file, replacing what it held."""
    change = changes.writing(ctx.workspace, path, content)
    return change.apply(ctx, f"Wrote {change.size:,} bytes to {path}.")


@agent.preview(write)
def preview_write(path: str, content: str | File, ctx: Context) -> Preview:
    with _one_at_a_time:
        return changes.writing(ctx.workspace, path, content).preview(ctx)


@agent.action(
    risk="write",
    atomic=True,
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
    change = changes.appending(ctx.workspace, path, content)
    return change.apply(ctx, f"Appended {change.size:,} bytes to {path}.")


@agent.preview(append)
def preview_append(path: str, content: str, ctx: Context) -> Preview:
    with _one_at_a_time:
        return changes.appending(ctx.workspace, path, content).preview(ctx)


@agent.action(
    risk="write",
    atomic=True,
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
    change = changes.editing(ctx.workspace, path, old, new, all)
    return change.apply(ctx, f"Edited {path}.")


@agent.preview(edit)
def preview_edit(path: str, old: str, new: str, all: bool, ctx: Context) -> Preview:
    with _one_at_a_time:
        return changes.editing(ctx.workspace, path, old, new, all).preview(ctx)


@agent.action(name="list", examples=[{"request": "Which files are in docs?", "input": {"path": "docs"}}])
def list_folder(ctx: Context, path: str = ".", pattern: Annotated[str, ADVANCED] = "*") -> list[str]:
    """List the files in a folder."""
    root, folder = locate(ctx.workspace, "."), locate_folder(ctx.workspace, path)
    with explained(path):
        found = globs.find(pattern, folder, inside=root, hidden=True)
    names = []
    for entry in map(folder.joinpath, found):
        with suppress(InputError):  # leaves out the state folder
            locate(root, str(entry), follow=False)
            name = entry.relative_to(root)
            names.append(shown(str(name), ctx) + ("/" if os.path.isdir(entry) else ""))
    if not names:
        ctx.progress(f"Nothing in {path or '.'} matches {pattern}\n")
    return sorted(names)


@agent.action(
    risk="write",
    atomic=True,
    examples=[{"request": "Make a folder called drafts", "input": {"path": "drafts"}}],
)
def mkdir(path: str, ctx: Context) -> str:
    """Create a folder."""
    target = locate(ctx.workspace, path)
    folders, result = ChangeSet(ctx.workspace), f"Created {path}."
    with _one_at_a_time:
        with explained(path):
            changes.new_folder(ctx.workspace, target).require_approved()
            if not target.is_dir():
                folders.make_folder(changes.name_in(ctx.workspace, target), ctx.umask)
        changes.apply(folders, ctx, result, made=target)
    return result


@agent.preview(mkdir)
def preview_mkdir(path: str, ctx: Context) -> Preview:
    return changes.new_folder(ctx.workspace, locate(ctx.workspace, path))


@agent.action(
    risk="write", atomic=True, examples=[{"request": "Remove old.log", "input": {"path": "old.log"}}]
)
@_guarded
def delete(path: str, ctx: Context, recursive: Annotated[bool, ADVANCED] = False) -> str:
    """Delete a file or an empty folder."""
    change = changes.deleting(ctx.workspace, path, recursive)
    return change.apply(ctx, f"Deleted {path}.")


@agent.preview(delete)
def preview_delete(path: str, recursive: bool, ctx: Context) -> Preview:
    with _one_at_a_time:
        return changes.deleting(ctx.workspace, path, recursive).preview(ctx)


def main() -> None:
    skills = Skills(agent)
    agent.serve(skills.offer, skills.offer)
