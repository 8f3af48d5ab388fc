"""Changes as a person reads them: a diff for text, and words for all else."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from switchboard.common import limits
from switchboard.common.files.changes.items import (
    Change,
    Item,
    file_item,
    is_file,
    is_real_folder,
    parents,
    part_of,
)
from switchboard.common.files.diffs import unified_diff
from switchboard.common.files.git import repository_of
from switchboard.common.files.kinds import picture_type
from switchboard.common.files.store import MissingContentError
from switchboard.common.files.textfile import TextFile, decoded
from switchboard.common.secrets.markers import redact
from switchboard.common.text import well_formed

Reader = Callable[[str], Iterable[bytes]]  # of content, by its hash

DIFF_CHARS = 4_000_000
_LISTED = 200  # of the names in a folder that is deleted
_NAMED = 10  # of the paths in a message
_GIT_OBJECT = re.compile(r"\.git/objects/[0-9a-f]{2}/[0-9a-f]{38,62}\Z")
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
_STRAY_SHARE = 0.05  # of control bytes in a text. Compressed data has twice that.
_NOUNS = {"file": "file", "other": "file", "folder": "folder", "link": "link", "pipe": "pipe"}


def diff(root: Path, changes: list[Change], read: Reader) -> str:
    changes = sorted(changes, key=lambda change: bool(repository_of(change.path)))  # git's own come last
    renamed = _renames(changes)
    moved = set(renamed.values())
    rest = {change.path: change for change in changes if change.path not in moved}
    holders = {os.path.dirname(change.path) for change in changes if change.after}
    deleted: dict[str, list[Change]] = {}  # by the topmost folder that goes with them
    for change in list(rest.values()):
        if top := next((parent for parent in parents(change.path) if parent in deleted), None):
            deleted[top].append(rest.pop(change.path))
        elif change.removes_folder:
            deleted[change.path] = []

    differ, pieces = Differ(read), []
    objects: Counter[str] = Counter()  # by repository
    for path, change in rest.items():
        if path in renamed:
            pieces.append(f"Renames {shown(renamed[path])} to {shown(path)}.\n")
        elif path in deleted:
            pieces += [_deleted_folder(path, deleted[path]), differ.of(root, change._replace(before=None))]
        elif change.before is None and is_file(change.after) and _GIT_OBJECT.search(path):
            objects[repository_of(path)] += 1
        elif not (path in holders and change.before is None and _has_usual_mode(change.after)):
            pieces.append(differ.of(root, change))
    pieces += [f"Adds git objects to {shown(name)}: {count:,}.\n" for name, count in objects.items()]
    return redact("".join(pieces))


def shown(path: str) -> str:
    """A name cannot pass for further lines of a diff."""
    return path if path.isprintable() else ascii(path)


def listed(paths: list[str]) -> str:
    more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
    return ", ".join(map(shown, paths[:_NAMED])) + more


class Differ:
    """Shows one change after another, until they have used up the room for text."""

    def __init__(self, read: Reader) -> None:
        self._read = read
        self._room = DIFF_CHARS

    def of(self, root: Path, change: Change) -> str:
        return well_formed(redact("".join(self._pieces(root, change))))

    def _pieces(self, root: Path, change: Change) -> Iterator[str]:
        name, before, after = shown(change.path), change.before, change.after
        if before and after and _NOUNS[before.kind] != _NOUNS[after.kind]:
            yield from self._pieces(root, change._replace(after=None))
            yield from self._pieces(root, change._replace(before=None))
            return
        if before and after and before.mode != after.mode:
            yield f"Changes the mode of {name} from {before.mode:o} to {after.mode:o}.\n"
        item = after or before
        if item is None or (before and after and before.content == after.content):
            return
        if item.kind == "link":
            yield _link(name, before, after)
        elif item.kind in ("folder", "pipe"):
            yield f"{'Creates' if after else 'Deletes'} the {item.kind} {name}.\n"
        else:
            yield self._content(root, change)
        if after and before is None and not _has_usual_mode(after):
            yield f"{name} has the mode {after.mode:o}.\n"
        if before and before.kind == "other":
            yield _not_kept(change.path)

    def _content(self, root: Path, change: Change) -> str:
        name, before, after = shown(change.path), change.before, change.after
        if not any(item.size for item in (before, after) if item):
            return f"{'Creates' if after else 'Deletes'} the empty file {name}.\n"
        if self._room <= 0:
            return f"{_in_words(change)}. The diff has no room for its text.\n"
        try:
            old, new = self._texts(root, change)
        except MissingContentError:
            return f"{_in_words(change)}. Its text is no longer kept.\n"
        if (before and not old) or (after and not new):
            told = f"{_in_words(change)}{'' if change.tail and new else ', which cannot be shown as text'}.\n"
            return told + self._fitted(unified_diff(name, "", new.text) if new else "")
        told = ""
        if old and new and _encoding(old) != _encoding(new):
            told = f"Changes the encoding of {name} from {_encoding(old)} to {_encoding(new)}.\n"
        told += self._fitted(unified_diff(name, old.text if old else None, new.text if new else None))
        return told or f"{_in_words(change)}.\n"

    def _texts(self, root: Path, change: Change) -> tuple[TextFile | None, TextFile | None]:
        before, after = change.before, change.after
        if not (change.tail and before and after):
            return self._text(root, change.path, before), self._text(root, change.path, after)
        if change.growth > limits.REQUEST_BYTES:
            return None, None
        start, tail = _start_of(root, change.path, before), b"".join(self._read(change.tail))
        if start is None or (old := _as_text(start)) is None:  # the tail alone was kept
            return None, _as_text(tail)
        return old, _as_text(start + tail)

    def _text(self, root: Path, path: str, item: Item | None) -> TextFile | None:
        if item is None or item.kind != "file" or item.size > limits.REQUEST_BYTES:
            return None
        data = _start_of(root, path, item)
        return _as_text(b"".join(self._read(item.content)) if data is None else data)

    def _fitted(self, text: str) -> str:
        room = min(self._room, DIFF_CHARS // 4)  # so that one file cannot crowd out the others
        self._room -= min(len(text), room)
        if len(text) <= room:
            return text
        return f"{text[:room]}\nThe diff has no room for {len(text) - room:,} more characters of this file.\n"


def _start_of(root: Path, path: str, item: Item) -> bytes | None:
    """The item's content, if the file that is there now starts with it."""
    file = root / path
    if item.size > limits.REQUEST_BYTES or not is_real_folder(root, os.path.dirname(path)):
        return None
    if not os.access(file, os.R_OK) or file.is_symlink() or not file.is_file():
        return None
    data = b"".join(part_of(file, 0, item.size))
    return data if file_item([data]).content == item.content else None


def _as_text(data: bytes) -> TextFile | None:
    """A stray byte must not hide a script from whoever approves it."""
    if picture_type(data) or data.startswith(b"%PDF-"):
        return None
    if text := decoded(data):
        return text
    controls = len(data) - len(data.translate(None, _CONTROLS))
    return decoded(data.replace(b"\0", "␀".encode())) if controls <= _STRAY_SHARE * len(data) else None


def _renames(changes: list[Change]) -> dict[str, str]:
    """The former path of each file that only has a new one."""
    gone: dict[Item, list[str]] = defaultdict(list)
    for change in reversed(changes):
        if change.before and is_file(change.before) and change.before.size and change.after is None:
            gone[change.before].append(change.path)
    return {
        change.path: gone[change.after].pop()
        for change in changes
        if change.before is None and change.after and gone.get(change.after)
    }


def _deleted_folder(path: str, inside: list[Change]) -> str:
    if not inside:
        return f"Deletes the empty folder {shown(path)}.\n"
    lines = [f"Deletes the folder {shown(path)}, and all that it holds:\n"]
    lines += [f"-{shown(change.path)}\n" for change in inside[:_LISTED]]
    if len(inside) > _LISTED:
        lines.append(f"and {len(inside) - _LISTED:,} more\n")
    if lost := [change.path for change in inside if change.before and change.before.kind == "other"]:
        lines.append(_not_kept(*lost))
    return "".join(lines)


def _not_kept(*paths: str) -> str:
    return f"No copy is kept of {listed(list(paths))}, so this cannot be undone.\n"


def _link(name: str, before: Item | None, after: Item | None) -> str:
    old, new = (shown(item.content) if item else "" for item in (before, after))
    if before and after:
        return f"Points the link {name} to {new}, in place of {old}.\n"
    if after:
        return f"Creates the link {name}, which leads to {new}.\n"
    return f"Deletes the link {name}, and not {old}, to which it leads.\n"


def _in_words(change: Change) -> str:
    name, before, after = shown(change.path), change.before, change.after
    old, new = (f"{item.size if item else 0:,} bytes" for item in (before, after))
    if change.tail:
        return f"Adds {change.growth:,} bytes to {name}, of {old}"
    if before and after:
        return f"Replaces {name}, of {old}, with {new}"
    return f"Creates {name}, of {new}" if after else f"Deletes {name}, of {old}"


def _encoding(file: TextFile) -> str:
    return file.encoding.upper() + (" with a BOM" if file.bom else "")


def _has_usual_mode(item: Item | None) -> bool:
    """One that a umask gives."""
    if item is None or item.kind == "link":
        return True
    if item.kind == "folder":
        return item.mode & 0o5700 == 0o700
    return item.mode & 0o7711 == 0o600
