"""What a file operation would do, without doing it: where a path leads, and the text before and after."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from switchboard.common.errors import InputError
from switchboard.common.files import textfile
from switchboard.common.paths import STATE, project_dir
from switchboard.common.secrets.markers import redact
from switchboard.common.text import as_text

_PRIVATE = re.compile(r"(?is)\.(?!\.\Z).*|config\.toml|.*\.(env|pem|key)|id_(rsa|ecdsa|ed25519)")
_DIFF_LINES = 5000  # difflib is quadratic


class Change(NamedTuple):
    """What an approval shows, and what `file_op` then does."""

    target: Path
    text: str = ""  # the file's new text or, for `append`, what is added
    data: bytes = b""  # that text, as it is saved


def locate(workspace: Path, path: str, follow: bool = True) -> Path:
    """The real place of a path, which must be in the workspace. Without `follow`, a link is itself."""
    if not path or "\0" in path:
        raise InputError(f"{path!r} is not a path.")
    root = Path(os.path.realpath(workspace))
    named = root / (os.path.expanduser(path) if path.partition("/")[0] == "~" else path)
    last = "" if follow or named.name == ".." else named.name
    real = os.path.realpath(named.parent if last else named)
    if os.path.realpath(real) != real:  # at a loop it gives up, and leaves later links unresolved
        raise InputError(f"{path} goes through a loop of links.")
    target = Path(real, last)
    if not target.is_relative_to(root):
        raise InputError(f"{path} is outside the workspace, {root}.")
    names = {name.casefold() for name in (*Path(path).parts, *target.parts)}
    if STATE in names or target.is_relative_to(os.path.realpath(project_dir() / STATE)):
        raise InputError(f"{path} is in {STATE}/, which holds Switchboard's own state.")
    return target


def is_private(workspace: Path, path: str, target: Path) -> bool:
    """Whether a file may hold keys, by the name given or by the one that it really has."""
    given = os.path.relpath(workspace / path, workspace)
    if any(map(_PRIVATE.fullmatch, (*Path(given).parts, *target.relative_to(workspace.resolve()).parts))):
        return True
    settings = (folder / name for folder in (workspace, project_dir()) for name in ("config.toml", ".env"))
    return os.path.exists(target) and any(file.exists() and file.samefile(target) for file in settings)


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Puts the path, as it was given, before the cause of any failure inside."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}", status=error.status) from None


def plan_change(workspace: Path, op: str, path: str, fields: dict[str, Any]) -> Change:
    """What `write`, `append`, `edit` or `delete` would do. Raises if it cannot be done."""
    target = locate(workspace, path, follow=op != "delete")
    with explained(path):
        if op == "delete":
            _check_deletion(workspace, path, target, _flag(fields, "recursive"))
            return Change(target)
        if os.path.basename(path) in ("", ".", ".."):
            raise InputError("this names a folder, not a file.")
        if op == "edit":
            new = textfile.edited(
                target, as_text(fields["old"]), as_text(fields["new"]), _flag(fields, "all")
            )
        elif op == "append":
            new = textfile.appended(target, as_text(fields["content"]))
        else:
            new = textfile.written(target, as_text(fields["content"]))
        return Change(target, new.text, new.encode())


def preview(workspace: Path, input: dict[str, Any]) -> str | None:
    """The unified diff that a file operation would make. None if it changes no text, or would fail."""
    op, path = input.get("op"), input.get("path")
    if op not in ("write", "append", "edit", "delete") or not isinstance(path, str):
        return None
    try:
        change = plan_change(workspace, op, path, input)
        if change.target.is_symlink():
            return None
        exists = change.target.exists()
        before = textfile.load(change.target).text if exists else ""
    except (InputError, OSError, KeyError, ValidationError):
        return None
    after = before + change.text if op == "append" else change.text
    names = f"a/{path}" if exists else os.devnull, os.devnull if op == "delete" else f"b/{path}"
    return "".join(_diff(redact(before), redact(after), *names)) or None


def _flag(fields: dict[str, Any], name: str) -> bool:
    """As the action reads it, for which "false" is false."""
    return TypeAdapter(bool).validate_python(fields.get(name, False))


def _check_deletion(workspace: Path, path: str, target: Path, recursive: bool) -> None:
    if target == locate(workspace, "."):
        raise InputError("the workspace itself cannot be deleted.")
    if "//" in path or os.path.basename(path.removesuffix("/")) in (".", ".."):
        named = os.path.relpath(target, os.path.realpath(workspace))
        raise InputError(
            f"a name is missing from this path. To delete {named} itself, write it as '{named}'."
        )
    if target.is_symlink() or not target.is_dir():
        return
    if not recursive and any(target.iterdir()):
        raise InputError("the folder is not empty. Set `recursive` to delete it with its files.")
    if any(name.casefold() == STATE for _, folders, _ in os.walk(target) for name in folders):
        raise InputError(f"it holds a {STATE}/ folder, which is Switchboard's own state.")


def _shared(old: list[str], new: list[str]) -> int:
    """How many lines both start with."""
    return sum(takewhile(bool, map(str.__eq__, old, new)))


def _diff(before: str, after: str, old_name: str, new_name: str) -> Iterator[str]:
    from difflib import unified_diff

    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    start = max(0, _shared(old, new) - 3)
    end = max(0, _shared(old[start:][::-1], new[start:][::-1]) - 3)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if min(len(old), len(new)) > _DIFF_LINES:
        whole = [f"--- {old_name}\n", f"+++ {new_name}\n", f"@@ -1,{len(old)} +1,{len(new)} @@\n"]
        lines = [*whole, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    else:
        lines = list(unified_diff(old, new, old_name, new_name))
    for line in lines:
        if line.startswith("@@"):
            line = re.sub(r"(?<=[-+])[0-9]+", lambda number: str(int(number[0]) + start), line)
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
