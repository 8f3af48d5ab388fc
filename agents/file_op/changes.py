"""Each change to a file, worked out before it is made: a preview shows it, and the action applies it."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from switchboard import InputError, unified_diff
from switchboard.agents.shared.documents.document import is_document_file
from switchboard.agents.shared.workspace import locate
from switchboard.config import STATE
from switchboard.files import append_to_file, explained, replace_file, textfile


@dataclass
class Change:
    path: str  # as it was given
    target: Path
    text: str | None = None  # the file's new text or, if it `appends`, what is added. None deletes it.
    data: bytes = b""  # that text, as it is saved
    appends: bool = False

    def diff(self) -> str | None:
        """None if what is there now is not a text file."""
        if self.target.is_symlink():
            return None
        try:
            before = textfile.load(self.target).text if self.target.exists() else None
        except (InputError, OSError):
            return None
        after = f"{before or ''}{self.text}" if self.appends else self.text
        return unified_diff(self.path, before, after)

    def apply(self, umask: int) -> None:
        with explained(self.path):
            if self.appends:
                append_to_file(self.target, self.data, umask)
            elif self.text is not None:
                replace_file(self.target, self.data, umask)
            elif _is_folder(self.target):
                shutil.rmtree(self.target)
            else:
                self.target.unlink()


def writing(workspace: Path, path: str, content: str) -> Change:
    target = _locate_file(workspace, path)
    with explained(path):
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
        return Change(path, target, edited.text, edited.encode())


def deleting(workspace: Path, path: str, recursive: bool) -> Change:
    target = locate(workspace, path, follow=False)
    with explained(path):
        _check_deletion(workspace, path, target, recursive)
    return Change(path, target)


def _locate_file(workspace: Path, path: str) -> Path:
    target = locate(workspace, path)
    if os.path.basename(path) in ("", ".", ".."):
        raise InputError(f"{path}: this names a folder, not a file.")
    with explained(path):
        if is_document_file(target):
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
        named = os.path.relpath(target, os.path.realpath(workspace))
        raise InputError(
            f"a name is missing from this path. To delete {named} itself, write it as '{named}'."
        )
    if not _is_folder(target):
        return
    if not recursive and any(target.iterdir()):
        raise InputError("the folder is not empty. Set `recursive` to delete it with its files.")
    if any(name.casefold() == STATE for _, folders, _ in os.walk(target) for name in folders):
        raise InputError(f"it holds a {STATE}/ folder, which is Switchboard's own state.")
