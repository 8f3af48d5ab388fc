"""The difference between two texts, as a person sees it before approving a change."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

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


def _parts(old: list[str], new: list[str]) -> Iterator[tuple[slice, slice]]:
    """Long texts are cut in the middle of passages that both have, around a line that each has once."""
    old_start = new_start = 0
    if min(len(old), len(new)) > _DIFF_LINES:
        counts = Counter(chain(old, new))
        places = {line: index for index, line in enumerate(new) if counts[line] == 2}
        for cut in range(_CONTEXT_LINES, len(old), _CONTEXT_LINES):
            twin = places.get(old[cut], 0)
            if twin > new_start and _around(old, cut) == _around(new, twin):
                yield slice(old_start, cut), slice(new_start, twin)
                old_start, new_start = cut, twin
    yield slice(old_start, None), slice(new_start, None)


def _around(lines: list[str], index: int) -> list[str]:
    return lines[index - _CONTEXT_LINES : index + _CONTEXT_LINES]


def _hunks(old: list[str], new: list[str], old_start: int, new_start: int) -> Iterator[str]:
    import difflib

    start = max(0, _shared(old, new) - _CONTEXT_LINES)
    end = max(0, _shared(old[start:][::-1], new[start:][::-1]) - _CONTEXT_LINES)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if min(len(old), len(new)) > _DIFF_LINES:
        header = f"@@ -1,{len(old)} +1,{len(new)} @@\n"
        lines = [header, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    else:
        lines = list(difflib.unified_diff(old, new))[2:]
    skipped = {"-": old_start + start, "+": new_start + start}
    for line in lines:
        if line.startswith("@@"):
            line = re.sub(r"([-+])([0-9]+)", lambda at: f"{at[1]}{int(at[2]) + skipped[at[1]]}", line)
        yield line


def _diff(before: str, after: str, old_name: str, new_name: str) -> Iterator[str]:
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    lines: list[str] = []
    for was, now in _parts(old, new):
        if old[was] != new[now]:
            lines += _hunks(old[was], new[now], was.start, now.start)
    if lines:
        yield f"--- {old_name}\n+++ {new_name}\n"
    changed = [line for line in lines if line[0] in "+-" and line.endswith("\n")]
    has_both_line_ends = len({line.endswith("\r\n") for line in changed}) == 2
    for line in lines:
        if has_both_line_ends and line.endswith("\r\n"):  # or the two would look the same
            line = f"{line[:-2]}␍\n"
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
