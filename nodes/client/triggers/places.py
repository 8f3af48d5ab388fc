"""Whether a name in a step's text can stand for a file in a given folder. In doubt, it can."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from switchboard.nodes.client.triggers.spans import Span

_LONGEST_LEAD = 4096
_CHANGES_FOLDER = re.compile(r"\b(?:cd|pushd|chdir|cwd)\b|\s-C\b")
_BARE_TARGET = re.compile(r"""(?:>\s*|\b(?:cp|mv|tee)\s(?:[^;&|]*\s)?)["']?[\w.-]*$""")
_COPIES = r"\b(?:cp|mv|ln|rsync|move|copy2?)(?=[\s(])[^;&|\n]*"


class Place(NamedTuple):
    folder: Path  # the file's own
    cwd: Path  # the step's

    @classmethod
    def of(cls, path: str, span: Span, project: Path) -> Self:
        cwd = span.input.get("cwd") if isinstance(span.input, dict) else None
        return cls((project / path).parent, project / os.path.expanduser(str(cwd or ".")))

    def may_hold(self, text: str, position: int, source: str) -> bool:
        """Whether the name at a position may lie here. The stem of `source` may be a part of that name."""
        lead = text[max(position - _LONGEST_LEAD, 0) : position].rpartition("\n")[2]
        written = _written_folder(lead, PurePosixPath(source).stem)
        if written is None or self.is_copied_into(text):
            return True
        real = os.path.realpath(self.folder)
        if os.path.realpath(self.cwd / written) == real:
            return True
        # A `cd`, or a program that joins paths, may put anything before it. So only its end tells.
        if end := re.sub(r"^[./]+", "", os.path.normpath(written)):
            return real.endswith(end) or os.path.abspath(self.folder).endswith(end)
        return written == "/" or _CHANGES_FOLDER.search(text) is not None

    def is_copied_into(self, text: str) -> bool:
        """`mv tmp/a.txt in/` and `mv tmp/a.txt "$d"` take a name along from another folder."""
        target = rf"""(?:\$\w+|[}})`]|[\s/"'](?:\.\.?|{re.escape(self.folder.name)}))["'/.]*"""
        return re.search(rf"(?m){_COPIES}(?:\s-t\s|{target}\s*(?:$|[;&|]|\d?>))", text) is not None


def _written_folder(lead: str, stem: str) -> str | None:
    """That of the word which `lead` ends in, unless a variable or a command has a part in it."""
    if stem:
        lead = re.sub(rf"{re.escape(stem)}(?=[\w.-]*$)", "x", lead)  # it may hold any character
    if found := re.search(r"""(?:^|[\s<>=(,])["']?(?!-)([\w./-]*/)["']?[\w.-]*$""", lead):
        return found[1]
    return "." if _BARE_TARGET.search(lead) else None
