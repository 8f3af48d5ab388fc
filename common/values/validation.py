"""Checking a value against a JSON Schema."""

import re
from contextlib import suppress
from typing import Any

import jsonschema_rs

from switchboard.common.errors import dotted
from switchboard.common.protocol.messages import Schema
from switchboard.common.text import clip, parse_json

_FENCED = re.compile(r"\s*```(?:json)?[ \t]*\r?\n(.*)```\s*", re.DOTALL | re.IGNORECASE)


def validator_for(schema: Schema) -> jsonschema_rs.Validator:
    """A schema is data from outside, so its `$ref`s fetch nothing. Raises ValueError for a broken one."""
    try:
        return jsonschema_rs.validator_for(schema, offline=True)
    except jsonschema_rs.ReferencingError as error:
        raise ValueError(str(error)) from None


def unfenced(text: str) -> str:
    """Models like to put JSON into a code fence."""
    fenced = _FENCED.fullmatch(text)
    return fenced[1] if fenced else text


def fitting_value(result: Any, schema: Schema) -> Any:
    """The value that a result is, or spells as JSON. Raises ValueError if that does not fit."""
    validator = validator_for(schema)
    if isinstance(result, dict) and {"stdout", "exit_code"} <= result.keys():
        result = result["stdout"]
    if isinstance(result, str):
        with suppress(ValueError):
            written = parse_json(unfenced(result))
            if validator.is_valid(written) or not validator.is_valid(result):
                result = written
    if error := next(validator.iter_errors(result), None):
        raise ValueError(f"{dotted(tuple(error.instance_path)) or 'it'}: {clip(error.message, 300)}")
    return result
