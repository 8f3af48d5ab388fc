"""Bytes and files on their way into and out of an action, however deep in a value they are."""

from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import SchemaSerializer, core_schema

from switchboard.common.values.files import File
from switchboard.common.values.references import is_reference, replace_references

T = TypeVar("T")

_BINARY = (bytes, bytearray, memoryview)
_SEQUENCES = (list, tuple, set, frozenset)
_SCALARS = {str, int, float, bool, type(None)}
_ANY = SchemaSerializer(core_schema.any_schema())


def has_content(value: Any) -> bool:
    """Whether there are bytes or a file in it."""
    seen, todo = set(), [value]
    while todo:
        each = todo.pop()
        if isinstance(each, (File, *_BINARY)):
            return True
        if id(each) not in seen:
            seen.add(id(each))
            todo += [part for part in _parts(each) if type(part) not in _SCALARS]
    return False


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
        return value.values()
    if isinstance(value, _SEQUENCES):
        return value
    if isinstance(value, BaseModel):
        return [part for _, part in value]
    if is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, each.name, None) for each in fields(value)]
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
