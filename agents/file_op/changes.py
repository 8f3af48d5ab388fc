"""Each change to a file, worked out before it is made: a preview shows it, and the action applies it."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from switchboard import Context, File, InputError, Preview, unified_diff
from switchboard.agents.file_op.states import Edit, Places, Trails, contents, digest, state_of
from switchboard.agents.shared.workspace import locate
from switchboard.config import STATE, limits
from switchboard.documents import HEAD_BYTES, is_document, is_document_file
from switchboard.files import append_to_file, explained, picture_type, replace_file, textfile

_LISTED = 200  # of the names in a folder to delete

_trails = Trails()


@dataclass
class Change:
    path: str  # as it was given
    target: Path
    text: str | None = None  # the file's new text or, if it `appends`, what is added. None deletes it.
    data: bytes = b""  # that text, as it is saved
    appends: bool = False
    old: str = ""  # what an edit replaces
    new: str = ""  # and with what
    file: File | None = None  # whose bytes are saved, in place of a text

    def preview(self, ctx: Context) -> Preview:
        with explained(self.path):
            preview = self._bound_to(state_of(self.target), self._places(), ctx)
            preview.diff = self._diff(name_in(ctx.workspace, self.target))
        return preview

    def apply(self, ctx: Context) -> None:
        """If the step was approved, then only to the file as it was shown."""
        with explained(self.path):
            if Preview.approved() is None:
                return self._make(ctx.umask)
            before, places = state_of(self.target), self._places()
            self._bound_to(before, places, ctx).require_approved()
            self._make(ctx.umask)
            if self.appends or self.old:  # these keep the rest, so other approved edits can follow
                _trails.extend(ctx.run_id, self.target, self._as_edit(before, places), state_of(self.target))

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

    def _diff(self, name: str) -> str:
        if self.target.is_symlink():
            return f"Deletes the link {name}, and not {os.readlink(self.target)}, to which it leads.\n"
        if self.target.is_dir():
            return _deleted_folder(name, self.target)
        if (file := self.file) and self.text is None:
            was = (
                f"Replaces the {self.target.stat().st_size:,} bytes of" if self.target.exists() else "Creates"
            )
            return f"{was} {name} with {file.name}: {file.media_type}, {file.size:,} bytes.\n"
        try:
            before = textfile.load(self.target).text if self.target.exists() else None
        except (InputError, OSError):
            return self._without_old_text(name)
        after = f"{before or ''}{self.text}" if self.appends else self.text
        if (before, after) == (None, ""):
            return f"Creates the empty file {name}.\n"
        if (before, after) == ("", None):
            return f"Deletes the empty file {name}.\n"
        return unified_diff(name, before, after)

    def _without_old_text(self, name: str) -> str:
        verb = "Adds to" if self.appends else "Deletes" if self.text is None else "Replaces"
        told = f"{verb} {name}, whose {self.target.stat().st_size:,} bytes cannot be shown as text.\n"
        return told + unified_diff(name, "", self.text)

    def _make(self, umask: int) -> None:
        if self.appends:
            append_to_file(self.target, self.data, umask)
        elif self.text is not None or self.file:
            replace_file(self.target, self.data, umask)
        elif _is_folder(self.target):
            shutil.rmtree(self.target)
        else:
            self.target.unlink()


def writing(workspace: Path, path: str, content: str | File) -> Change:
    target = _locate_file(workspace, path, for_text=isinstance(content, str))
    with explained(path):
        if isinstance(content, File):
            if target.exists():
                textfile.require_file(target)
            return Change(path, target, _shown_text(data := content.read_bytes()), data, file=content)
        new = textfile.written(target, content)
        return Change(path, target, new.text, new.encode())


def appending(workspace: Path, path: str, content: str) -> Change:
    target = _locate_file(workspace, path)
    with explained(path):
        added = textfile.appended(target, content)
        return Change(path, target, added.text, added.encode(), appends=True)


def editing(workspace: Path, path: str, old: str, new: str, everywhere: bool) -> Change:
    target = _locate_file(workspace, path)
    with explained(path):
        edited = textfile.edited(target, old, new, everywhere)
        return Change(path, target, edited.text, edited.encode(), old=old, new=new)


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


def _shown_text(data: bytes) -> str | None:
    """Whoever approves a text must see it, however it came."""
    if (
        b"\0" in data
        or picture_type(data)
        or is_document(data[:HEAD_BYTES])
        or len(data) > limits.REQUEST_BYTES
    ):
        return None
    return data.decode("utf-8-sig", "backslashreplace")


def _with_line_feeds(text: str) -> str:
    """An edit's line ends match those of any kind."""
    return re.sub(r"\r\n?", "\n", text)


def _deleted_folder(name: str, folder: Path) -> str:
    names = list(contents(folder))
    if not names:
        return f"Deletes the empty folder {name}.\n"
    lines = [f"Deletes the folder {name}, and all that it holds:"]
    lines += [f"-{name}/{each}" for each in names[:_LISTED]]
    if len(names) > _LISTED:
        lines.append(f"and {len(names) - _LISTED:,} more")
    return "\n".join(lines) + "\n"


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
