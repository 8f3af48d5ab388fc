"""Checking a value against a JSON Schema."""

import re
from contextlib import suppress
from typing import Any

import jsonschema_rs

from switchboard.common.errors import InputError, dotted
from switchboard.common.protocol.messages import Schema
from switchboard.common.text import clip, one_line, parse_json

_FENCED = re.compile(r"\s*```(?:json)?[ \t]*\r?\n(.*)```\s*", re.DOTALL | re.IGNORECASE)
_DEMANDS = re.compile(
    r"type|enum|const|required|items|contains|pattern|not|if|\$ref|\$dynamicRef|properties|propertyNames"
    r"|\w+(Of|Items|Properties)|(min|max|exclusive|dependen)\w+"
)


def validator_for(schema: Schema) -> jsonschema_rs.Validator:
    """A schema is data from outside, so its `$ref`s fetch nothing. Raises ValueError for a broken one."""
    try:
        return jsonschema_rs.validator_for(schema, offline=True)
    except jsonschema_rs.ReferencingError as error:
        raise ValueError(str(error)) from None


def check_result_schema(schema: Schema) -> None:
    """Raises InputError for a broken one, and for one that demands nothing, such as `{"names": "array"}`."""
    try:
        validator_for(schema)
    except ValueError as error:
        raise _refusal(one_line(str(error).splitlines()[0])) from None
    if schema and not any(map(_DEMANDS.fullmatch, schema)):
        raise _refusal("anything would fit it. Give `type`, `properties` and `required`.")


def _refusal(why: str) -> InputError:
    return InputError(f"this is not a JSON Schema: {why}", ("schema",))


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
