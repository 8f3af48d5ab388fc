"""Tells what a run wrote from what someone dropped meanwhile.

The system does not record who wrote a file. So a file is a step's if it changed while that step ran, and
the step declares it or spells its name.
"""

import os
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from switchboard.common import limits
from switchboard.common.config.triggers import EVENT
from switchboard.common.errors import InputError
from switchboard.common.files import globs
from switchboard.nodes.client.triggers.places import Place
from switchboard.nodes.client.triggers.removals import deletes
from switchboard.nodes.client.triggers.spans import Span
from switchboard.router.run.freshness import patterns

_START, _END = r"(?<![\w-])", r"(?![\w-]|\.\w)"  # of a name in a text
_IN_PLACE = r"\b(?:sed|perl|ruby|yq)\s+(?:-\w+\s+)*-[a-zA-Z]*i|--(?:in-?place|write|fix|overwrite)\b"
_BEFORE_TARGET = r"(?:>|\s-[oO]|\s--out[\w-]*=?|\bof=|\btee(?:\s+-\w+)*|\b(?:mv|cp)\s[^;&|\n]*[^\s;&|]\s)"
_SCRIPT = re.compile(r"[\w./-]+\.(?:sh|bash|py|js|mjs|ts|rb|pl|R|mk)\b|\./[\w./-]+")


def is_output(path: str, span: Span, project: Path) -> bool:
    """`path` changed during the span."""
    if _is_declared(path, span):
        return True
    words = "\n".join(_texts(span.input))
    event = span.run.spec.params.get(EVENT)
    source = str(event.get("path", "")) if isinstance(event, dict) else ""
    if path == source:
        return _changes_in_place(path, words, span)
    return spells(f"{words}\n{_scripts(words, source, project)}", path, source, Place.of(path, span, project))


def spells(text: str, path: str, source: str, place: Place) -> bool:
    """Whether a text holds a path's name: whole, or all that it adds to the name of the run's `source`."""

    def holds_here(pattern: str) -> bool:
        return any(place.may_hold(text, found.start(), source) for found in re.finditer(pattern, text))

    made, given = PurePosixPath(path), PurePosixPath(source)
    if made.name == given.name:
        folders = set(made.parent.parts) - set(given.parent.parts)
        return bool(folders) and all(_holds(text, folder) for folder in folders)
    if holds_here(_whole(made.name)):
        return True
    name = made.stem if made.suffix == given.suffix else made.name
    taken = [rf"(?<![^\W_]){re.escape(part)}(?![^\W_])" for part in (given.name, given.stem) if part]
    pieces = re.split("|".join([*taken, r"(?<![a-zA-Z])[0-9a-f]{8,}|(?<!\.mp)[0-9]+"]), name)
    added = [piece for piece in pieces if re.search(r"[^\W\d_]", piece) and piece not in _pieces_of(given)]
    return len(pieces) > 1 and bool(added) and all(holds_here(_piece(piece)) for piece in added)


def _is_declared(path: str, span: Span) -> bool:
    """In the step's `outputs`, or in those of a step that it is under."""
    places = [str(place) for place in (PurePosixPath(path), *PurePosixPath(path).parents[:-1])]
    for state in span.state.lineage():
        with suppress(InputError):  # which the step has failed of
            for pattern in patterns(span.run, state, "outputs"):
                if any(globs.matches(os.path.normpath(pattern), place) for place in places):
                    return True
    return False


def _pieces_of(source: PurePosixPath) -> list[str]:
    """scan-8.pdf adds nothing to scan-7.pdf."""
    return re.split("[0-9]+", source.stem) + re.split("[0-9]+", source.name)


def _holds(text: str, name: str) -> bool:
    return re.search(_whole(name), text) is not None


def _whole(name: str) -> str:
    return f"{_START}{re.escape(name)}{_END}"


def _piece(piece: str) -> str:
    """A bare word counts only if something is inserted right after it, as in `out$RANDOM`."""
    start = _START if piece[0].isalnum() else ""
    end = "(?=[$`{%])" if piece.isalnum() else "(?![a-zA-Z])" if piece[-1].isalnum() else ""
    return f"{start}{re.escape(piece)}{end}"


def _changes_in_place(path: str, words: str, span: Span) -> bool:
    """Every run names its own file, mostly to read it, and a person may save that again meanwhile."""
    name = PurePosixPath(path).name
    if not _holds(words, name):
        return False
    if span.risk == "write":
        return path in _texts(span.input) and not deletes(path, span)
    target = rf"""{_BEFORE_TARGET}\s*["']?(?:\./)?{re.escape(path)}{_END}"""
    return re.search(f"{_IN_PLACE}|{target}", words) is not None


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _texts(item)]
    return [value] if isinstance(value, str) else []


def _scripts(words: str, source: str, project: Path) -> str:
    """The text of the scripts that a command names, which is where the names of their outputs stand."""
    texts = []
    for name in set(_SCRIPT.findall(words)):
        file = project / name
        with suppress(OSError):
            if os.path.normpath(name) != source and file.is_file() and file.stat().st_size < limits.MIB:
                texts.append(file.read_text("utf-8", errors="replace"))
    return "\n".join(texts)
