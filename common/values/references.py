"""How a file stands in a plan, a message and the journal: a small object that names its content by hash.

Its name, type and size are only claims, since a model or a web page can write one too.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from switchboard.common.files.kinds import SHA256

Reference = dict[str, Any]

HASH = "$file"
_FIELDS = {HASH: str, "name": str, "type": str, "size": int}
SCHEMA: dict[str, Any] = {"type": "object", "required": list(_FIELDS), "x-file": True}
_TEXT = r'"(?:[^"\\]|\\.){0,1600}"'
_FIELD = rf'\s*"(?:\$file|name|type|size)"\s*:\s*(?:{_TEXT}|[0-9]{{1,20}})\s*'
_WRITTEN = re.compile(rf"\{{{_FIELD},{_FIELD},{_FIELD},{_FIELD}\}}")
_NAMED = re.compile(rf'\$file\\*"\s*:\s*\\*"({SHA256})')


def reference_to(sha256: str, name: str, media_type: str, size: int) -> Reference:
    return {HASH: sha256, "name": name, "type": media_type, "size": size}


def is_reference(value: Any) -> bool:
    if not isinstance(value, dict) or value.keys() != _FIELDS.keys():
        return False
    has_types = all(type(value[name]) is kind for name, kind in _FIELDS.items())
    return has_types and bool(re.fullmatch(SHA256, value[HASH]))


def is_picture(reference: Reference) -> bool:
    """SVG is text, and may hold a script."""
    media_type: str = reference["type"]
    return media_type.startswith("image/") and "svg" not in media_type


def references_in(value: Any, in_text: bool = True) -> list[Reference]:
    """Each once. `in_text` includes those that a template or a model has put into a text."""
    found = {(each[HASH], each["name"]): each for each in _walk(value, in_text)}
    return list(found.values())


def hashes_in(row: str) -> list[str]:
    """Of the content that a row of JSON names, without parsing it."""
    return list(dict.fromkeys(_NAMED.findall(row))) if HASH in row else []


def replace_references(value: Any, change: Callable[[Reference], Any]) -> Any:
    if is_reference(value):
        return change(value)
    if isinstance(value, dict):
        return {key: replace_references(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [replace_references(item, change) for item in value]
    return value


def replace_written(text: str, change: Callable[[Reference], str]) -> str:
    """The same for those within a text."""

    def replacement(match: re.Match[str]) -> str:
        reference = written_reference(match[0])
        return change(reference) if reference else match[0]

    return _WRITTEN.sub(replacement, text) if HASH in text else text


def written_reference(text: str) -> Reference | None:
    """The reference that is all of a text, if one is."""
    with suppress(ValueError):
        if _WRITTEN.fullmatch(text.strip()) and is_reference(value := json.loads(text)):
            return dict(value)
    return None


def for_model(schema: Any) -> Any:
    """A schema with text in place of each file, since a model only ever points to one."""
    if isinstance(schema, list):
        return [for_model(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    rest = {key: for_model(value) for key, value in schema.items()}
    if schema.get("x-file") is True:
        said = " ".join(filter(None, [schema.get("description"), "A file: an earlier result or attachment."]))
        kept = {key: value for key, value in rest.items() if key not in SCHEMA}
        return kept | {"type": "string", "description": said}
    options = schema.get("anyOf")
    if isinstance(options, list) and SCHEMA in options and {"type": "string"} in options:
        others = [for_model(each) for each in options if each != SCHEMA]
        del rest["anyOf"]
        return (others[0] if len(others) == 1 else {"anyOf": others}) | rest
    return rest


def _walk(value: Any, in_text: bool) -> Iterator[Reference]:
    if is_reference(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _walk(item, in_text)
    elif in_text and isinstance(value, str) and HASH in value:
        yield from filter(None, map(written_reference, _WRITTEN.findall(value)))
