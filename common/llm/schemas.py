"""JSON Schemas in the form that servers can turn into a grammar."""

from collections.abc import Iterable
from typing import Any

from switchboard.common.protocol.messages import Schema

_MAPS = ("properties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")
_STRICT_WORDS = {"type", "enum", "const", "anyOf", "items", "properties", "required", "additionalProperties"}
_DEPTH = 6
_REPEATS = 1000  # llama.cpp refuses a grammar that counts much further


def closed_object(properties: dict[str, Any], required: Iterable[str] | None = None) -> Schema:
    names = list(properties if required is None else required)
    return {"type": "object", "properties": properties, "required": names, "additionalProperties": False}


def inlined(schema: Any, root: Schema | None = None, depth: int = 0) -> Any:
    """A schema without `$ref`, fit to be put inside another. What recurses is left open."""
    if isinstance(schema, list):
        return [inlined(each, root, depth) for each in schema]
    if not isinstance(schema, dict):
        return schema
    root = root or schema
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "$defs", "definitions")}
    if isinstance(ref := schema.get("$ref"), str):
        target: Any = root if ref.startswith("#") and depth < _DEPTH else {}
        for key in ref.split("/")[1:]:
            target = target.get(key, {}) if isinstance(target, dict) else {}
        return inlined((target if isinstance(target, dict) else {}) | rest, root, depth + 1)
    return mapped(rest, lambda each: inlined(each, root, depth))


def portable(schema: Any) -> Any:
    """A schema without the keywords that break servers. Replies are still checked against the whole one."""
    if isinstance(schema, list):
        return [portable(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {
        key: value
        for key, value in schema.items()
        if key not in ("pattern", "format", "$schema", "$id")
        and not key.startswith("x-")
        and not (key in ("maxLength", "maxItems") and value > _REPEATS)
    }
    return mapped(kept, portable)


def is_strict(schema: Any) -> bool:
    """Whether providers can enforce a schema as it stands: all typed, all required, and nothing open."""
    if not isinstance(schema, dict) or schema.keys() - _STRICT_WORDS - {"title", "description"}:
        return False
    if "anyOf" in schema:
        return all(map(is_strict, schema["anyOf"]))
    if schema.get("type") == "array":
        return is_strict(schema.get("items"))
    if schema.get("type") == "object":
        fields = schema.get("properties", {})
        is_closed = schema.get("additionalProperties") is False and {*schema.get("required", ())} == {*fields}
        return is_closed and all(map(is_strict, fields.values()))
    return isinstance(schema.get("type"), str)


def with_items(schema: Any) -> Any:
    """A tool's schema whose every array has `items`, without which OpenAI and Gemini refuse it."""
    if isinstance(schema, list):
        return [with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return mapped({"items": {}} | schema if schema.get("type") == "array" else schema, with_items)


def closed(schema: Any) -> Any:
    """A schema whose objects take only the fields that it names, unless it speaks of others."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return mapped({"additionalProperties": False} | schema if schema.get("properties") else schema, closed)


def mapped(schema: Schema, change: Any) -> Schema:
    """A schema with `change` applied to each schema directly within it."""
    maps = {key: {name: change(each) for name, each in schema[key].items()} for key in _MAPS if key in schema}
    return schema | maps | {key: change(schema[key]) for key in _NESTED if key in schema}
