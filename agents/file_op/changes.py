"""Each change to a file, worked out before it is made: a preview shows it, and the action applies it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from switchboard import Context, File, InputError, Preview
from switchboard.agents.file_op.states import Edit, Places, Trails, digest, state_of
from switchboard.agents.shared.workspace import locate
from switchboard.config import STATE
from switchboard.documents import is_document_file
from switchboard.files import ChangeSet, explained, textfile

_trails = Trails()


@dataclass
class Change:
    path: str  # as it was given
    target: Path
    data: bytes | None = None  # the file's new content or, if it `appends`, what is added. None deletes it.
    appends: bool = False
    old: str = ""  # what an edit replaces
    new: str = ""  # and with what

    @property
    def size(self) -> int:
        return len(self.data or b"")

    def preview(self, ctx: Context) -> Preview:
        with explained(self.path):
            preview = self._bound_to(state_of(self.target), self._places(), ctx)
            preview.diff = self._change_set(ctx).diff()
        return preview

    def apply(self, ctx: Context, result: str) -> str:
        """If the step was approved, then only to the file as it was shown. Gives `result` back."""
        is_approved = Preview.approved() is not None
        with explained(self.path):
            changes = self._change_set(ctx)
            if is_approved:
                before, places = state_of(self.target), self._places()
                self._bound_to(before, places, ctx).require_approved()
        apply(changes, ctx, result, made=None if self.data is None else self.target)
        if is_approved and (
            self.appends or self.old
        ):  # these keep the rest, so other approved edits can follow
            _trails.extend(ctx.run_id, self.target, self._as_edit(before, places), state_of(self.target))
        return result

    def _change_set(self, ctx: Context) -> ChangeSet:
        changes, name = ChangeSet(ctx.workspace), name_in(ctx.workspace, self.target)
        if self.data is None:
            self.target.lstat()  # to delete what is not there is a mistake
            changes.remove(name)
        elif self.appends:
            changes.append(name, self.data, ctx.umask)
        else:
            changes.write(name, self.data, ctx.umask)
        return changes

    def _bound_to(self, state: str, places: Places, ctx: Context) -> Preview:
        name = name_in(ctx.workspace, self.target)
        if self.appends:  # it loses nothing, and a log may never stand still
            return Preview(state=digest(name))
        earlier = _trails.earlier(ctx.run_id, self.target, state, places) if self.old else ()
        return Preview(state=digest(name, state, places), earlier=[digest(name, *each) for each in earlier])

    def _places(self) -> Places:
        """Those that an edit replaces."""
        if not self.old:
            return Places()
        text, old = _with_line_feeds(textfile.load(self.target).text), _with_line_feeds(self.old)
        return Places(tuple(match.start() for match in re.finditer(re.escape(old), text)), len(old))

    def _as_edit(self, before: str, replaced: Places) -> Edit:
        length = len(_with_line_feeds(self.new))
        growth = length - replaced.length
        starts = tuple(start + ahead * growth for ahead, start in enumerate(replaced.starts))
        return Edit(before, Places(starts, length), growth)


def apply(changes: ChangeSet, ctx: Context, result: str, made: Path | None) -> None:
    entries = list(ctx.outcome.entries)
    if made:  # now, so that it is kept with the change
        ctx.report("artifactRef", name_in(ctx.workspace, made))
    try:
        ctx.changes.apply(changes, result)
    except InputError:
        ctx.outcome.entries = entries
        raise


def writing(workspace: Path, path: str, content: str | File) -> Change:
    target = _locate_file(workspace, path, for_text=isinstance(content, str))
    with explained(path):
        if isinstance(content, File):
            if target.exists():
                textfile.require_file(target)
            return Change(path, target, content.read_bytes())
        return Change(path, target, textfile.written(target, content).encode())


def appending(workspace: Path, path: str, content: str) -> Change:
    target = _locate_file(workspace, path)
    with explained(path):
        return Change(path, target, textfile.appended(target, content).encode(), appends=True)


def editing(workspace: Path, path: str, old: str, new: str, everywhere: bool) -> Change:
    target = _locate_file(workspace, path)
    with explained(path):
        edited = textfile.edited(target, old, new, everywhere)
        return Change(path, target, edited.encode(), old=old, new=new)


def deleting(workspace: Path, path: str, recursive: bool) -> Change:
    target = locate(workspace, path, follow=False)
    with explained(path):
        _check_deletion(workspace, path, target, recursive)
    return Change(path, target)


def new_folder(workspace: Path, target: Path) -> Preview:
    """It loses nothing, so only its place counts: another step may well make the folder first."""
    name = name_in(workspace, target)
    return Preview(diff=None if target.is_dir() else f"Creates the folder {name}.\n", state=digest(name))


def name_in(workspace: Path, target: Path) -> str:
    """A file's real name, whichever link led to it."""
    return os.path.relpath(target, os.path.realpath(workspace))


def _with_line_feeds(text: str) -> str:
    """An edit's line ends match those of any kind."""
    return re.sub(r"\r\n?", "\n", text)


def _locate_file(workspace: Path, path: str, for_text: bool = True) -> Path:
    target = locate(workspace, path)
    if os.path.basename(path) in ("", ".", ".."):
        raise InputError(f"{path}: this names a folder, not a file.")
    with explained(path):
        if for_text and is_document_file(target):
            raise InputError(
                "text cannot be saved as a PDF or Office file. Give another name, such as one with .md."
            )
    return target


def _is_folder(target: Path) -> bool:
    return target.is_dir() and not target.is_symlink()


def _check_deletion(workspace: Path, path: str, target: Path, recursive: bool) -> None:
    if target == locate(workspace, "."):
        raise InputError("the workspace itself cannot be deleted.")
    if "//" in path or os.path.basename(path.removesuffix("/")) in (".", ".."):
        named = name_in(workspace, target)
        raise InputError(
            f"a name is missing from this path. To delete {named} itself, write it as '{named}'."
        )
    if not _is_folder(target):
        return
    if not recursive and any(target.iterdir()):
        raise InputError("the folder is not empty. Set `recursive` to delete it with its files.")
    if any(name.casefold() == STATE for _, folders, _ in os.walk(target) for name in folders):
        raise InputError(f"it holds a {STATE}/ folder, which is Switchboard's own state.")
