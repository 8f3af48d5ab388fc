"""A text file as it was saved, and new text that fits it: the same encoding, BOM and line ends."""

import codecs
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from switchboard.common import limits
from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.files.saving import replace_file

_BOM = "\ufeff"
_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")  # UTF-32's BOM starts as UTF-16's
_LINE_END = re.compile(r"\r\n|\n|\r")
_WHOLE_LINE_END = r"(?:\r\n|(?<!\r)\n|\r(?!\n))"  # never half of a CRLF
_GIVEN_LINE_END = re.compile(r"\r?\n")  # in a step's text, where a lone CR is only a character


class TextFile(NamedTuple):
    text: str = ""
    encoding: str = "utf-8"
    bom: str = ""

    def encode(self) -> bytes:
        try:
            return (self.bom + self.text).encode(self.encoding)
        except UnicodeEncodeError:
            raise InputError("the text holds bytes that are not characters.") from None


class _BinaryError(InputError):
    """The file has no encoding at all."""


def require_file(target: Path) -> None:
    if target.is_dir():
        raise InputError("this is a folder, not a file.")
    if not target.exists():
        names = os.listdir(target.parent) if target.parent.is_dir() else []
        hint = did_you_mean(target.name, sorted(name for name in names if not name.startswith(".")))
        raise InputError(f"no such file. {hint}" if names else "no such file.")
    if not target.is_file():
        raise InputError("this is a pipe, socket or device, not a file.")


def load(target: Path) -> TextFile:
    form = _form(target)
    if (size := target.stat().st_size) > limits.REQUEST_BYTES:
        raise InputError(f"it has {size:,} bytes; the limit is {limits.REQUEST_BYTES:,}.", status=413)
    return form._replace(text="".join(_pieces(target, form)))


def decoded(data: bytes) -> TextFile | None:
    """For display: a byte that is no character is spelled out. None for a binary file."""
    form = _form_of(data)
    if form.encoding == "utf-8" and b"\0" in data:
        return None
    return form._replace(text=data[len(form.encode()) :].decode(form.encoding, "backslashreplace"))


def written(target: Path, content: str) -> TextFile:
    """The file with `content` in place of its text."""
    if not target.exists():
        return TextFile(content)
    form = _form(target)
    if form.bom and content.startswith(_BOM):
        # A command's output, as of `cat`, still has the BOM that `load` takes off.
        with target.open("rb") as file:
            if not file.read(8).startswith((_BOM * 2).encode(form.encoding)):
                content = content[1:]
    if not form.bom and not content.isascii():  # ASCII is the same in the older encodings
        with suppress(_BinaryError):
            for _ in _pieces(target, form):
                pass
    return form._replace(text=content)


def appended(target: Path, content: str) -> TextFile:
    """What to add to the file. All of it is read, since any line may be the one in another encoding."""
    if not target.exists():
        return TextFile(content)
    form, end, previous = _form(target), "", ""
    for piece in _pieces(target, form):
        found = _last_line_end(previous + piece)
        if "\n" in piece or not end:
            end = found
        previous = piece[-1]
    return TextFile(end.join(_GIVEN_LINE_END.split(content)) if end else content, form.encoding)


def edited(target: Path, old: str, new: str, everywhere: bool) -> TextFile:
    """The file with `new` in place of `old`, whose line ends match those of any kind."""
    saved = load(target)
    if not old:
        raise InputError("`old` is empty. Give the text to replace.")
    text, old_lines = saved.text, _GIVEN_LINE_END.split(old)
    pattern = re.compile(_WHOLE_LINE_END.join(map(re.escape, old_lines)))
    if not (first := pattern.search(text)):
        raise InputError("`old` is not in the file. Copy it exactly, with its spaces.")
    if not everywhere and pattern.search(text, first.start() + 1):
        count = sum(1 for _ in pattern.finditer(text))
        times = f"{count} times" if count > 1 else "2 times or more, in places that overlap"
        raise InputError(f"`old` is in the file {times}. Give more of its text, or set `all`.")
    if old != new and old_lines == _GIVEN_LINE_END.split(new):  # the line ends are what is to change
        return saved._replace(text=pattern.sub(lambda _: new, text))
    last_end, next_feed = _last_line_end(text), -1

    def replacement(match: re.Match[str]) -> str:
        nonlocal next_feed
        if next_feed < match.end():  # looked up once a line, however many matches it has
            found = text.find("\n", match.end())
            next_feed = found if found >= 0 else len(text)
        own_end = _last_line_end(text[max(0, next_feed - 1) : next_feed + 1])
        return _fitted(new, match[0], own_end if next_feed < len(text) else last_end)

    return saved._replace(text=pattern.sub(replacement, text))


def save_text(path: Path, text: str) -> None:
    """Saves a new version of what `read_text` gave. Each line that it still has keeps its line end."""
    if not path.exists():
        return replace_file(path, TextFile(text).encode())
    form, data = _form(path), path.read_bytes()
    encoding = form.encoding if form.bom else json.detect_encoding(data)
    before = data.decode(encoding).removeprefix(_BOM)
    text = _fitted(text.removeprefix(form.bom), before, _last_line_end(before))
    replace_file(path, TextFile(text, encoding, form.bom).encode())


def _form(target: Path) -> TextFile:
    """A file's encoding and BOM, without its text."""
    require_file(target)
    with target.open("rb") as file:
        return _form_of(file.read(4))


def _form_of(start: bytes) -> TextFile:
    for encoding in _ENCODINGS:
        if start.startswith(_BOM.encode(encoding)):
            return TextFile("", encoding, _BOM)
    return TextFile()


def _pieces(target: Path, form: TextFile) -> Iterator[str]:
    """A file's text, a little at a time."""
    decoder, line = codecs.getincrementaldecoder(form.encoding)(), 1
    with target.open("rb") as file:
        file.seek(len(form.encode()))
        try:
            while data := file.read(limits.MIB):
                if form.encoding == "utf-8" and b"\0" in data:
                    raise _BinaryError(f"this is a binary file of {target.stat().st_size:,} bytes, not text.")
                if piece := decoder.decode(data):
                    line += piece.count("\n")
                    yield piece
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(form.encoding).count("\n")
            raise InputError(
                f"line {line} is not UTF-8 or UTF-16, so this is a binary file or in an older encoding. "
                "If it is text, save it as UTF-8."
            ) from None


def _last_line_end(text: str) -> str:
    """A lone CR counts only where there is no LF: in a log, it is a progress bar's."""
    if (feed := text.rfind("\n")) < 0:
        return "\r" if "\r" in text else ""
    return "\r\n" if text.endswith("\r", 0, feed) else "\n"


def _fitted(new: str, old: str, usual_end: str) -> str:
    """`new`, with the line ends of the text that it replaces. Where that has none, with `usual_end`."""
    lines = _GIVEN_LINE_END.split(new)
    if not usual_end or len(lines) == 1:
        return new
    has_own_cr = any("\r" in line for line in lines)
    line_end = _GIVEN_LINE_END if has_own_cr else _LINE_END
    old_lines, old_ends = line_end.split(old), line_end.findall(old)
    added_end = _last_line_end(old) if "\n" in old else usual_end
    ends = [added_end] * (len(lines) - 1)
    if set(old_ends) - {added_end}:
        for here, there in _paired(lines[:-1], old_lines[:-1]):
            ends[here] = old_ends[there]
    return "".join(map(str.__add__, lines, [*ends, ""]))


def _paired(new: list[str], old: list[str]) -> Iterator[tuple[int, int]]:
    """The places, in both, of each line that was kept or rewritten."""
    from difflib import SequenceMatcher

    if len(new) == len(old):
        yield from enumerate(range(len(old)))
        return
    for _, start, stop, old_start, old_stop in SequenceMatcher(None, new, old).get_opcodes():
        yield from zip(range(start, stop), range(old_start, old_stop), strict=False)
