"""Gives each part of a value the type that a JSON Schema asks for, where that loses nothing.

What cannot fit is left as it is, for a validator to name.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any, NamedTuple
from urllib.parse import unquote

from switchboard.common.protocol.messages import Schema
from switchboard.common.text import as_text, parse_json
from switchboard.common.values import scalars
from switchboard.common.values.references import is_reference

_MOST_SHAPES = 1000  # unions within `allOf` multiply
_KINDS: dict[type, set[str]] = {
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}

Shape = list[Schema]  # one way to satisfy a schema: all of these hold, their unions and `$ref`s aside


class _Fit(NamedTuple):
    value: Any
    misfits: int = 0
    changes: int = 0


def coerce(value: Any, schema: Schema) -> Any:
    return _Fitter(schema).fit(value, [schema]).value


def settle(value: Any, schema: Schema) -> Any:
    """Changes only the Words: each is text where the schema asks for text, and otherwise what it means."""

    def settled(written: Any, fitted: Any) -> Any:
        return fitted if isinstance(written, scalars.Word) else scalars.meant(written)

    return scalars.zip_scalars(value, coerce(value, schema), settled)


def types(schema: Any, root: Schema) -> set[str]:
    """The JSON types that a part of `root` names; none if it takes any value."""
    found: set[str] = set()
    for shape in _Fitter(root).shapes(schema):
        if not (named := {name for each in shape for name in _named_types(each)}):
            return set()
        found |= named
    return found


class _Fitter:
    def __init__(self, root: Schema) -> None:
        self.root = root
        self.known_shapes: dict[int, list[Shape]] = {}
        # Without this, a union that contains itself would double the work at each level of a value.
        self.known_fits: dict[tuple[int, ...], tuple[Any, _Fit]] = {}

    def fit(self, value: Any, schemas: list[Any]) -> _Fit:
        key = (id(value), *map(id, schemas))
        if key not in self.known_fits:
            shapes = _combined([self.shapes(schema) for schema in schemas])
            self.known_fits[key] = (
                value,
                self.best(value, shapes),
            )  # holds the value, so its id stays its own
        return self.known_fits[key][1]

    def best(self, value: Any, shapes: list[Shape]) -> _Fit:
        for changes, form in enumerate(_forms(value)):
            allowed = [shape for shape in shapes if _allows(shape, form)]
            if allowed and isinstance(form, dict | list):
                if isinstance(value, str):
                    return self.parsed(value, form, allowed)
                return self.closest(form, allowed)
            if allowed:
                return _Fit(form, changes=min(changes, 1))
        return _Fit(scalars.meant(value), misfits=1)

    def parsed(self, text: str, form: Any, shapes: list[Shape]) -> _Fit:
        """JSON text, whose 3.10 is a number unless text is wanted there."""
        fit = self.closest(form, shapes)
        value = scalars.zip_scalars(fit.value, scalars.read_json(text), _respelled)
        return _Fit(value, fit.misfits, fit.changes + 1)

    def closest(self, value: dict[str, Any] | list[Any], shapes: list[Shape]) -> _Fit:
        fits = (self.parts(value, shape) for shape in shapes)
        return min(fits, key=lambda fit: (fit.misfits, fit.changes))

    def parts(self, value: dict[str, Any] | list[Any], shape: Shape) -> _Fit:
        if isinstance(value, list):
            fits = [self.fit(item, _of_item(shape, index)) for index, item in enumerate(value)]
            fitted: Any = [fit.value for fit in fits]
            missing = 0
        else:
            fits = [self.fit(item, _of_field(shape, name)) for name, item in value.items()]
            fitted = {name: fit.value for name, fit in zip(value, fits, strict=True)}
            missing = sum(name not in value for schema in shape for name in schema.get("required", ()))
        return _Fit(fitted, missing + sum(fit.misfits for fit in fits), sum(fit.changes for fit in fits))

    def shapes(self, schema: Any) -> list[Shape]:
        if not isinstance(schema, dict):
            return [] if schema is False else [[]]
        if id(schema) not in self.known_shapes:
            self.known_shapes[id(schema)] = []  # a schema that refers straight to itself adds nothing
            demands = [[[schema]], *map(self.shapes, schema.get("allOf", ()))]
            if "$ref" in schema:
                demands.append(self.shapes(self.target(schema["$ref"])))
            for union in ("anyOf", "oneOf"):
                if union in schema:
                    demands.append([shape for option in schema[union] for shape in self.shapes(option)])
            self.known_shapes[id(schema)] = _combined(demands)
        return self.known_shapes[id(schema)]

    def target(self, ref: str) -> Any:
        """What a pointer such as `#/$defs/Point` names. Any other reference asks for nothing here."""
        start, *path = unquote(ref).split("/")
        found: Any = self.root if start == "#" else True
        try:
            for key in path:
                found = found[
                    int(key) if isinstance(found, list) else key.replace("~1", "/").replace("~0", "~")
                ]
        except (LookupError, TypeError, ValueError):
            return True
        return found


def _combined(demands: list[list[Shape]]) -> list[Shape]:
    choices = islice(product(*demands), _MOST_SHAPES)
    return [list({id(schema): schema for shape in choice for schema in shape}.values()) for choice in choices]


def _forms(value: Any) -> Iterator[Any]:
    """What a value can become, the closest first."""
    if isinstance(value, scalars.Word):
        yield from (value.meaning, str(value))
        return
    yield value
    if isinstance(value, str):
        yield from scalars.readings(value)
        if value.lstrip().startswith(("[", "{")):
            with suppress(ValueError):
                yield parse_json(value)
    elif value is not None:
        if isinstance(value, float) and value.is_integer():
            yield int(value)
        yield as_text(scalars.meant(value))


def _respelled(fitted: Any, spelled: Any) -> Any:
    return spelled if isinstance(fitted, str) and isinstance(spelled, str) else fitted


def _allows(shape: Shape, value: Any) -> bool:
    kinds = _KINDS.get(type(value), set())
    for schema in shape:
        if "type" in schema and kinds.isdisjoint(_named_types(schema)):
            return False
        if schema.get("x-file") and not is_reference(value):
            return False
        choices = [schema["const"]] if "const" in schema else schema.get("enum")
        if choices is not None and not any(_is_same(value, choice) for choice in choices):
            return False
    return True


def _named_types(schema: Schema) -> list[str]:
    named: str | list[str] = schema.get("type", [])
    return [named] if isinstance(named, str) else named


def _is_same(value: Any, choice: Any) -> bool:
    return value == choice and isinstance(value, bool) == isinstance(choice, bool)


def _of_item(shape: Shape, index: int) -> list[Any]:
    found = []
    for schema in shape:
        first, rest = schema.get("prefixItems", ()), schema.get("items", True)
        if isinstance(rest, list):  # a tuple, as drafts before 2020 write it
            first, rest = rest, schema.get("additionalItems", True)
        found.append(first[index] if index < len(first) else rest)
    return found


def _of_field(shape: Shape, name: str) -> list[Any]:
    found = []
    for schema in shape:
        own = [
            each for pattern, each in schema.get("patternProperties", {}).items() if _matches(pattern, name)
        ]
        if name in schema.get("properties", {}):
            own.append(schema["properties"][name])
        found += own or [schema.get("additionalProperties", True)]
    return found


def _matches(pattern: str, name: str) -> bool:
    with suppress(re.error):  # JSON Schema has a few forms that Python lacks
        return re.search(pattern, name) is not None
    return False
