"""What a file operation would do, without doing it: where a path leads, and the text before and after."""

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from common import limits
from common.errors import InputError, did_you_mean
from common.paths import STATE, project_dir
from common.secrets import redact
from common.text import as_text

_BOM = "\ufeff"
_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # UTF-32's mark starts like UTF-16's
_NEWLINE = re.compile(r"\r\n|\n|\r")
_PRIVATE = re.compile(r"(?is)\.(?!\.\Z).*|config\.toml|.*\.(env|pem|key)|id_(rsa|ecdsa|ed25519)")
_HEAD_BYTES = 1 << 16
_DIFF_LINES = 5000  # difflib is quadratic


class TextFile(NamedTuple):
    """A file's text, and how it was saved."""

    text: str = ""
    encoding: str = "utf-8"
    bom: str = ""

    def fitted(self, text: str) -> str:
        """New text with this file's line ends."""
        end = _NEWLINE.search(self.text)
        return re.sub(r"\r?\n", end[0], text) if end else text

    def edited(self, old: str, new: str, everywhere: bool = False) -> str:
        if not old:
            raise InputError("`old` is empty. Give the text to replace.")
        pattern = r"(?:\r\n|\n|\r)".join(map(re.escape, _NEWLINE.split(old)))
        new = self.fitted(new)
        text, count = re.subn(pattern, lambda _: new, self.text)
        if count == 0:
            raise InputError("`old` is not in the file. Copy it exactly, with its spaces.")
        if count > 1 and not everywhere:
            raise InputError(f"`old` is in the file {count} times. Give more of its text, or set `all`.")
        return text

    def encode(self, text: str) -> bytes:
        return (self.bom + text).encode(self.encoding)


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


def require_file(target: Path) -> None:
    if target.is_dir():
        raise InputError("this is a folder, not a file.")
    if not target.exists():
        names = os.listdir(target.parent) if target.parent.is_dir() else []
        hint = did_you_mean(target.name, sorted(name for name in names if not name.startswith(".")))
        raise InputError(f"no such file. {hint}" if names else "no such file.")
    if not target.is_file():
        raise InputError("this is a pipe, socket or device, not a file.")


def load(target: Path, head: bool = False) -> TextFile:
    """A text file or, with `head`, enough of its start to tell how it was saved."""
    require_file(target)
    size = target.stat().st_size
    if size > limits.REQUEST_BYTES and not head:
        raise InputError(f"it has {size:,} bytes; the limit is {limits.REQUEST_BYTES:,}.", status=413)
    with target.open("rb") as file:
        data = file.read(_HEAD_BYTES if head else -1)
    encoding = next((name for name in _ENCODINGS if data.startswith(_BOM.encode(name))), "utf-8")
    if encoding == "utf-8" and b"\0" in data:
        raise InputError(f"this is a binary file of {size:,} bytes, not text.")
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(data, final=len(data) >= size)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not UTF-8 or UTF-16, so this is a binary file or in an older encoding. "
            "If it is text, save it as UTF-8."
        ) from None
    return TextFile(text.removeprefix(_BOM), encoding, _BOM if text.startswith(_BOM) else "")


def preview(workspace: Path, input: dict[str, Any]) -> str | None:
    """The unified diff that a file operation would make. None if it changes no text, or would fail."""
    op, path = input.get("op"), input.get("path")
    if op not in ("write", "append", "edit", "delete") or not isinstance(path, str):
        return None
    try:
        target = locate(workspace, path, follow=op != "delete")
        if target.is_symlink():
            return None
        before = load(target) if target.exists() or op in ("edit", "delete") else TextFile()
        after = as_text(input.get("content")) if op in ("write", "append") else ""
        if op == "append":
            after = before.text + before.fitted(after)
        elif op == "edit":
            after = before.edited(
                as_text(input.get("old")), as_text(input.get("new")), bool(input.get("all"))
            )
    except (InputError, OSError):
        return None
    names = f"a/{path}" if target.exists() else os.devnull, os.devnull if op == "delete" else f"b/{path}"
    return redact("".join(_diff(before.text, after, *names))) or None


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
