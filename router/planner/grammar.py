"""The schema that holds a model to the plan format."""

from typing import Any

from switchboard.common.llm.schemas import closed_object, mapped
from switchboard.common.protocol.messages import Schema
from switchboard.router.planner.actions import OWN_VERBS, Verb

_TEXT: Schema = {"type": "string"}
_AFTER: Schema = {"after": {"type": "array", "items": {"type": "integer"}}}
_FLOW: Schema = _AFTER | {
    "for_each": {"anyOf": [_TEXT, {"type": "array"}]},
    "independent": {"type": "boolean"},
}
_NUMBER: Schema = {"type": "integer"}
_FLAG: Schema = {"type": "boolean"}
_REPLACES: Schema = {"replaces": _NUMBER}
_RESULT: Schema = {"schema": {"type": "object", "additionalProperties": True}}
_OWN_EXTRAS = {"reply": {"met": _FLAG}, "finish": {"met": _FLAG}, "delegate": _FLOW | _RESULT}


def plan_schema(verbs: list[Verb], own: list[str], replaces: bool, has_turns: bool = False) -> Schema:
    extra = _REPLACES if replaces else {}
    steps = []
    for verb in verbs:
        fields = {name: _or_reference(bare(field)) for name, field in verb.schema["properties"].items()}
        result = _RESULT if verb.capability.agent.uses_model else {}
        flow = {name: field for name, field in (_FLOW | result | extra).items() if name not in fields}
        steps.append(step_schema(verb.name, fields | flow, verb.schema["required"]))
    if verbs and not has_turns:
        composed = {"do": {"enum": [verb.name for verb in verbs]}, "compose": _TEXT} | _AFTER
        steps.append(closed_object(composed | extra, composed))
    for name in own:
        field, more = OWN_VERBS[name][0], _OWN_EXTRAS.get(name, {}) if has_turns else {}
        steps.append(step_schema(name, {field: _TEXT} | more, [field]))
    if has_turns and replaces:
        steps.append(step_schema("read_on", {"step": _NUMBER, "from": _NUMBER}, ["step", "from"]))
    plan: Schema = {"steps": {"type": "array", "items": {"anyOf": steps} if steps else {}}}
    return closed_object(plan | ({"more": _FLAG} if has_turns else {}), ["steps"])


def step_schema(name: str, fields: dict[str, Any], required: Any) -> Schema:
    return closed_object({"do": {"enum": [name]}} | fields, ["do", *required])


def bare(schema: Any) -> Any:
    """Without the words that the prompt already has, since some servers charge for the schema."""
    if isinstance(schema, list):
        return [bare(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    words = ("description", "title", "default", "examples")
    return mapped({key: value for key, value in schema.items() if key not in words}, bare)


def _or_reference(field: Schema) -> Schema:
    """Any input may be an earlier result, and so may an item or a field within it."""
    options = field["anyOf"] if list(field) == ["anyOf"] else [field]
    if not field or any(option.get("type") == "string" and "enum" not in option for option in options):
        return field
    if isinstance(field.get("items"), dict):
        options = [field | {"items": _or_reference(field["items"])}]
    elif all(isinstance(each, dict) for each in field.get("properties", {"": None}).values()):
        options = [
            field | {"properties": {name: _or_reference(f) for name, f in field["properties"].items()}}
        ]
    return {"anyOf": [*options, _TEXT]}
