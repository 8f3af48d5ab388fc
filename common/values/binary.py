"""Bytes and files on their way into and out of an action, however deep in a value they are."""

from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from io import IOBase
from math import isfinite
from typing import Any, TypeVar

from pydantic import BaseModel, Secret, SecretBytes, SecretStr, ValidationError
from pydantic_core import SchemaSerializer, core_schema, to_jsonable_python

from switchboard.common.values.files import File
from switchboard.common.values.references import is_reference, replace_references

T = TypeVar("T")

_BINARY = (bytes, bytearray, memoryview)
_SEQUENCES = (list, tuple, set, frozenset)
_MASKED = (Secret, SecretStr, SecretBytes)
_EXACT = {str, int, bool, type(None)}
_ANY = SchemaSerializer(core_schema.any_schema())


def has_content(value: Any) -> bool:
    """Whether there are bytes or a file in it. Raises ValueError for a part that JSON would falsify."""
    found, seen, todo = False, set(), [value]
    while todo:
        each = todo.pop()
        if isinstance(each, float):
            if not isfinite(each):
                raise ValueError(f"it holds the number {each}. Give None or text in its place.")
        elif isinstance(each, (File, *_BINARY)):
            found = True
        elif id(each) not in seen:
            seen.add(id(each))
            todo += [part for part in _parts(each) if type(part) not in _EXACT]
    return found


def with_references(value: Any) -> Any:
    """Stores the bytes and files in a value, and puts references in their place."""
    return _referring(_ANY.to_python(value, by_alias=True, fallback=lambda other: other))


def validated(validate: Callable[[Any], T], value: Any) -> T:
    """Where the type wants bytes and finds a file, it gets the file's content."""
    try:
        return validate(value)
    except ValidationError as error:
        refused = (each["input"] for each in error.errors() if each["type"] == "bytes_type")
        if not (wanted := {id(each) for each in refused if is_reference(each)}):
            raise
    return validate(
        replace_references(value, lambda each: File.of(each).read_bytes() if id(each) in wanted else each)
    )


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        has_mixed_keys = len(set(map(type, value))) > 1
        if has_mixed_keys and len(to_jsonable_python(dict.fromkeys(value))) < len(value):
            raise ValueError("two keys of a mapping are the same as text, as 1 and '1' are.")
        return value.values()
    if isinstance(value, _SEQUENCES):
        return value
    if isinstance(value, BaseModel):
        return [part for _, part in value if not isinstance(part, _MASKED)]  # a model means to mask those
    if is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, each.name, None) for each in fields(value)]
    if isinstance(value, IOBase):
        raise ValueError(f"it holds a {type(value).__name__}. Give its bytes or its text, or a File.")
    if isinstance(value, _MASKED):
        raise ValueError(f"it holds a {type(value).__name__}. Give its `get_secret_value()`.")
    return ()


def _referring(value: Any) -> Any:
    if isinstance(value, _BINARY):
        value = File(bytes(value))
    if isinstance(value, File):
        return value.reference
    if isinstance(value, dict):
        return {key: _referring(item) for key, item in value.items()}
    if isinstance(value, _SEQUENCES):
        return [_referring(item) for item in value]
    return value
