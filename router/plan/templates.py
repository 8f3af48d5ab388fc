"""References such as `{{step:ID.result}}`. A text is split once, so what is inserted is never read again."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from switchboard.common.errors import InputError, Place, did_you_mean
from switchboard.common.files.globs import escape
from switchboard.common.secrets.markers import clear_of_secrets
from switchboard.common.text import as_text, parse_json
from switchboard.common.values.references import is_reference

_REFERENCE = re.compile(
    r"\{\{\s*((?:step:|param:|params\.|pipeline\.)[^{}]*?"
    r"|item(?:[.\[][^{}\s]*)?(?:\s*\|\s*default\b[^{}]*?)?|index|prompt|run\.(?:id|date))\s*\}\}"
)
_DEFAULT = re.compile(r"\s*default\s*(?::(?P<plain>.*)|\((?P<called>.*)\))", re.DOTALL)
_STEP_FIELDS = ("result", "output", "error", "summary", "decisions", "artifacts", "status")
_PIPELINE_FIELDS = ("failed_steps", "last_failed.summary")
_PATH_FIELDS = ("name", "stem", "suffix", "parent")
_SHORT_CHARS = 4000
_TAIL = re.compile(r"tail(?::\s*([0-9]{1,9}))?")
_TAIL_CHARS = 2000
_as_path = lru_cache(maxsize=16)(PurePosixPath)


class Reference(NamedTuple):
    kind: str  # step, param, pipeline, run, item, index or prompt
    name: str
    path: tuple[str, ...]
    text: str  # as written
    default: str | None = None  # for when there is no value


class NoSuchPart(InputError):
    """A path leads to nothing."""


Lookup = Callable[[Reference], Any]


def split(text: str) -> Sequence[str | Reference]:
    """Text and references in turn, starting and ending with text."""
    if "{{" not in text:
        return (text,)
    return _split_short(text) if len(text) < _SHORT_CHARS else _split(text)


def _split(text: str) -> tuple[str | Reference, ...]:
    return tuple(_reference(part) if index % 2 else part for index, part in enumerate(_REFERENCE.split(text)))


_split_short = lru_cache(maxsize=256)(_split)  # each item of a step has the same texts


@lru_cache(maxsize=4096)
def _reference(body: str) -> Reference:
    text = f"{{{{{body}}}}}"
    body, bar, fallback = body.partition("|")
    head, *path = (part.strip() for part in re.sub(r"\[(-?[0-9]+)\]", r".\1", body).split("."))
    kind, _, name = (part.strip() for part in head.partition(":"))
    if kind == "run":
        name = path.pop(0)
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
    return Reference(kind, name, tuple(path), text, _default(fallback, text) if bar else None)


def _default(written: str, reference: str) -> str:
    if not (match := _DEFAULT.fullmatch(written)):
        raise InputError(f"{reference}: only `default: TEXT` can follow the |.")
    value = (match["plain"] or match["called"] or "").strip()
    is_quoted = len(value) >= 2 and value[0] == value[-1] and value[0] in "'\""
    return value[1:-1] if is_quoted else value


def whole_reference(text: str) -> Reference | None:
    """The reference that is all of a text, if one is."""
    match split(text):
        case ["", Reference() as reference, ""]:
            return reference
    return None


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
    if not isinstance(value, str) or "{{" not in value:
        return value
    if reference := whole_reference(value):
        return lookup(reference)
    return "".join(as_text(lookup(part)) if isinstance(part, Reference) else part for part in split(value))


def render_glob(text: str, lookup: Lookup) -> str:
    """A pattern in which each inserted value matches only itself."""
    return "".join(escape(as_text(lookup(p))) if isinstance(p, Reference) else p for p in split(text))


def render_apart(text: str, lookup: Lookup, is_chosen: Callable[[Reference], bool]) -> dict[str, list[Any]]:
    """The written parts and the inserted values, for a field marked `x-template`."""
    parts = split(text)
    inserted = [part for part in parts if isinstance(part, Reference)]
    values = [lookup(reference) for reference in inserted]
    apart: dict[str, list[Any]] = {
        "parts": [part for part in parts if isinstance(part, str)],
        "values": [as_text(value) for value in values],
    }
    if files := [index for index, value in enumerate(values) if is_reference(value)]:
        apart["files"] = files
    chosen = [is_chosen(reference) for reference in inserted]
    return apart | {"chosen": chosen} if any(chosen) else apart


def rename(value: Any, names: dict[str, str]) -> Any:
    """A value whose references to some steps point at others."""

    def renamed(reference: Reference) -> str:
        if reference.kind != "step" or reference.name not in names:
            return reference.text
        _, bar, fallback = reference.text[:-2].partition("|")
        return f"{{{{step:{'.'.join([names[reference.name], *reference.path])}{bar}{fallback}}}}}"

    return render(value, renamed)


def descend(
    value: Any, path: Sequence[str], reference: Reference, parse: Callable[[str], Any] = parse_json
) -> Any:
    """Follows a path into a value. Text that holds JSON can be entered, and a file's path taken apart."""
    for key in path:
        if isinstance(value, str) and reference.kind == "item" and key in _PATH_FIELDS:
            value = _part_of_path(value, key)
            continue
        if isinstance(value, str):
            try:
                value = parse(value)
            except ValueError:
                raise NoSuchPart(f"{reference.text}: there is no '{key}' in text that is not JSON.") from None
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
            raise NoSuchPart(f"{reference.text}: there is no '{key}'. {hint}")
    return value


def _part_of_path(path: str, field: str) -> str:
    name = path.rpartition("/")[2]
    if field == "name" and name not in ("", "."):  # the usual case, and several times for each item
        return name
    return str(getattr(_as_path(path), field))


def tail_size(path: Sequence[str]) -> int | None:
    """How many characters `.tail` or `.tail:N` asks for. None without either."""
    match = _TAIL.fullmatch(path[0]) if path else None
    return int(match[1] or _TAIL_CHARS) if match else None


def tail(text: str, path: Sequence[str]) -> str:
    size = tail_size(path)
    return text if size is None else text[clear_of_secrets(text, max(0, len(text) - size)) :]
