"""References such as `{{step:ID.result}}`. A text is split once, so what is inserted is never read again."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from common.errors import InputError, Place, did_you_mean
from common.text import as_text, parse_json

_REFERENCE = re.compile(
    r"\{\{\s*((?:step:|param:|params\.|pipeline\.)[^{}]*?|item(?:[.\[][^{}\s]*)?|index|prompt)\s*\}\}"
)
_STEP_FIELDS = ("result", "output", "error", "summary", "decisions", "artifacts", "status")
_PIPELINE_FIELDS = ("failed_steps", "last_failed.summary")
_PATH_FIELDS = ("name", "stem", "suffix", "parent")
_TAIL = re.compile(r"tail(?::\s*([0-9]{1,9}))?")
_TAIL_CHARS = 2000


class Reference(NamedTuple):
    kind: str  # step, param, pipeline, item, index or prompt
    name: str
    path: tuple[str, ...]
    text: str  # as written


Lookup = Callable[[Reference], Any]


def split(text: str) -> Sequence[str | Reference]:
    """Text and references in turn, starting and ending with text."""
    if "{{" not in text:
        return (text,)
    return [_reference(part) if index % 2 else part for index, part in enumerate(_REFERENCE.split(text))]


@lru_cache(maxsize=4096)
def _reference(body: str) -> Reference:
    head, *path = (part.strip() for part in re.sub(r"\[(-?[0-9]+)\]", r".\1", body).split("."))
    kind, _, name = (part.strip() for part in head.partition(":"))
    text = f"{{{{{body}}}}}"
    if kind == "params":
        kind, name = "param", path.pop(0)
    if kind == "pipeline" and (name := ".".join(path)) not in _PIPELINE_FIELDS:
        raise InputError(f"unknown reference {text}. {did_you_mean(name, _PIPELINE_FIELDS)}")
    if kind == "step":
        field, *rest = path = path or ["result"]
        if field not in _STEP_FIELDS:
            raise InputError(f"unknown field '{field}' in {text}. {did_you_mean(field, _STEP_FIELDS)}")
        if (
            rest
            and field != "result"
            and not (field in ("output", "error") and _TAIL.fullmatch(".".join(rest)))
        ):
            raise InputError(f"{text}: only .result takes a path, and only .output and .error take .tail:N.")
    return Reference(kind, name, tuple(path), text)


def may_refer(value: Any) -> bool:
    """A quick test that spares most values a walk."""
    return "{{" in str(value)


def references(value: Any, place: Place = ()) -> Iterator[tuple[Reference, Place]]:
    """Every reference in a value, with where it stands."""
    if isinstance(value, str):
        try:
            parts = split(value)
        except InputError as error:
            raise InputError(str(error), place) from None
        yield from ((part, place) for part in parts if isinstance(part, Reference))
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from references(item, (*place, key))


def render(value: Any, lookup: Lookup) -> Any:
    """A value with its references filled. One that is the whole text keeps its JSON type."""
    if isinstance(value, dict):
        return {key: render(item, lookup) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, lookup) for item in value]
    if not isinstance(value, str) or len(parts := split(value)) == 1:
        return value
    if len(parts) == 3 and parts[0] == parts[2] == "" and isinstance(parts[1], Reference):
        return lookup(parts[1])
    return "".join(as_text(lookup(part)) if isinstance(part, Reference) else part for part in parts)


def render_apart(text: str, lookup: Lookup) -> dict[str, list[str]]:
    """The written parts and the inserted values, for a field marked `x-template`."""
    parts = split(text)
    return {
        "parts": [part for part in parts if isinstance(part, str)],
        "values": [as_text(lookup(part)) for part in parts if isinstance(part, Reference)],
    }


def rename(value: Any, names: dict[str, str]) -> Any:
    """A value whose references to some steps point at others."""

    def renamed(reference: Reference) -> str:
        if reference.kind != "step" or reference.name not in names:
            return reference.text
        return f"{{{{step:{'.'.join([names[reference.name], *reference.path])}}}}}"

    return render(value, renamed)


def descend(value: Any, path: Sequence[str], reference: Reference) -> Any:
    """Follows a path into a value. Text that holds JSON can be entered, and a file's path taken apart."""
    for key in path:
        if isinstance(value, str) and reference.kind == "item" and key in _PATH_FIELDS:
            value = str(getattr(PurePosixPath(value), key))
            continue
        if isinstance(value, str):
            try:
                value = parse_json(value)
            except ValueError:
                raise InputError(f"{reference.text}: there is no '{key}' in text that is not JSON.") from None
        if (
            isinstance(value, list)
            and re.fullmatch("-?[0-9]{1,9}", key)
            and -len(value) <= int(key) < len(value)
        ):
            value = value[int(key)]
        elif isinstance(value, dict) and key in value:
            value = value[key]
        else:
            hint = (
                did_you_mean(key, value)
                if isinstance(value, dict)
                else f"The value is {as_text(value)[:80]}."
            )
            raise InputError(f"{reference.text}: there is no '{key}'. {hint}")
    return value


def tail(text: str, path: Sequence[str]) -> str:
    if not path or not (match := _TAIL.fullmatch(path[0])):
        return text
    return text[max(0, len(text) - int(match[1] or _TAIL_CHARS)) :]
