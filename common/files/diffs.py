"""The difference between two texts, as a person sees it before approving a change."""

import os
import re
from collections.abc import Iterator

from switchboard.common.secrets.markers import redact

_CONTEXT_LINES = 3
_DIFF_LINES = 5000  # difflib is quadratic


def unified_diff(path: str, before: str | None, after: str | None) -> str:
    """A diff with secrets hidden, empty if the texts are the same. None is a file that does not exist."""
    old_name = os.devnull if before is None else f"a/{path}"
    new_name = os.devnull if after is None else f"b/{path}"
    return "".join(_diff(redact(before or ""), redact(after or ""), old_name, new_name))


def _shared(old: list[str], new: list[str]) -> int:
    """How many lines both start with."""
    for index, (one, other) in enumerate(zip(old, new, strict=False)):
        if one != other:
            return index
    return min(len(old), len(new))


def _diff(before: str, after: str, old_name: str, new_name: str) -> Iterator[str]:
    import difflib

    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    start = max(0, _shared(old, new) - _CONTEXT_LINES)
    end = max(0, _shared(old[start:][::-1], new[start:][::-1]) - _CONTEXT_LINES)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if min(len(old), len(new)) > _DIFF_LINES:
        whole = [f"--- {old_name}\n", f"+++ {new_name}\n", f"@@ -1,{len(old)} +1,{len(new)} @@\n"]
        lines = [*whole, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    else:
        lines = list(difflib.unified_diff(old, new, old_name, new_name))
    changed = [line for line in lines[2:] if line[0] in "+-" and line.endswith("\n")]
    has_both_line_ends = len({line.endswith("\r\n") for line in changed}) == 2
    for line in lines:
        if has_both_line_ends and line.endswith("\r\n"):  # or the two would look the same
            line = f"{line[:-2]}␍\n"
        if line.startswith("@@"):
            line = re.sub(r"(?<=[-+])[0-9]+", lambda number: str(int(number[0]) + start), line)
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
