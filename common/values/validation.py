"""Checking a value against a JSON Schema."""

import jsonschema_rs

from switchboard.common.protocol.messages import Schema


def validator_for(schema: Schema) -> jsonschema_rs.Validator:
    """A schema is data from outside, so its `$ref`s fetch nothing. Raises ValueError for a broken one."""
    try:
        return jsonschema_rs.validator_for(schema, offline=True)
    except jsonschema_rs.ReferencingError as error:
        raise ValueError(str(error)) from None
