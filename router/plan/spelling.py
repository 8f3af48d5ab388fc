"""Decides, as a pipeline loads, whether each unquoted `True` or `NULL` is text or what it means.

The plan then holds plain JSON, so the journal gives back exactly what ran.
"""

import operator
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.protocol.messages import Schema
from switchboard.common.protocol.plan import Step
from switchboard.common.values import coercion, scalars
from switchboard.common.values.scalars import Word
from switchboard.router.plan.catalog import Catalog
from switchboard.router.plan.templates import Lookup, Reference, descend, references, render

_PRINTED = ("true", "false", "null")  # as JSON spells them, so there is no other spelling to keep


def settle(steps: list[Step], params: dict[str, Any], catalog: Catalog) -> dict[str, Any]:
    """Settles the steps in place, and returns the parameters.

    A parameter or an item keeps its spelling, unless a step would then get text for a boolean or null.
    """
    in_params = _has_spelling(params)
    needed: set[int] = set()
    for step in steps:
        if scalars.words(step.input):
            step.input = coercion.settle(step.input, catalog.schema_for(step))
        if not step.literal and (in_params or _has_spelling(step.for_each)):
            with suppress(InputError):  # a bad reference is reported when the step is checked
                needed.update(map(id, _meanings_needed(step, params, catalog.schema_for(step))))

    def settled(scalar: Any) -> Any:
        if not isinstance(scalar, Word):
            return scalar
        return scalar.meaning if scalar in _PRINTED or id(scalar) in needed else str(scalar)

    for step in steps:
        if step.for_each is not None:
            step.for_each = scalars.map_scalars(step.for_each, settled)
    return {name: scalars.map_scalars(value, settled) for name, value in params.items()}


def _has_spelling(value: Any) -> bool:
    return any(word not in _PRINTED for word in scalars.words(value))


def _meanings_needed(step: Step, params: dict[str, Any], schema: Schema) -> Iterator[Word]:
    items = render(step.for_each, _lookup(params, None))
    written = [step.input, step.prompt, step.question]
    used = [reference for reference, _ in references(written)]
    for item in items if isinstance(items, list) and scalars.words(items) else [None]:
        lookup = _lookup(params, item)
        input = render(step.input, lookup)
        whole = set(map(id, scalars.words(input)))
        for value in map(lookup, used):
            if isinstance(value, dict | list):  # within text, it is written as JSON
                yield from (word for word in scalars.words(value) if id(word) not in whole)
        as_text = coercion.coerce(scalars.spelled(input), schema)
        differs = scalars.zip_scalars(coercion.coerce(input, schema), as_text, operator.ne)
        yield from scalars.words(
            scalars.zip_scalars(input, differs, lambda part, lost: part if lost else None)
        )


def _lookup(params: dict[str, Any], item: Any) -> Lookup:
    def lookup(reference: Reference) -> Any:
        with suppress(InputError):
            if reference.kind == "param":
                return descend(params.get(reference.name), reference.path, reference)
            if reference.kind == "item":
                return descend(item, reference.path, reference)
        return reference.text

    return lookup
