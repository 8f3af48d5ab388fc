import json
from enum import Enum
from typing import Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, create_model

from switchboard.common.errors import InputError
from switchboard.common.protocol.messages import Action, NodeDescriptor
from switchboard.common.protocol.plan import Step
from switchboard.router.plan.catalog import Catalog
from switchboard.router.planner.actions import verbs_of


class Point(BaseModel):
    kind: Literal["point"] = "point"
    x: float
    near: "list[Point] | None" = None


class Label(BaseModel):
    kind: Literal["label"]
    x: str


class Rate(float, Enum):
    low = 0.5


def catalog_of(**schemas):
    catalog = Catalog()
    actions = [Action(name=name, schema=schema) for name, schema in schemas.items()]
    catalog.add(NodeDescriptor(id="tools", actions=actions, control=True))
    return catalog


def coerced(hint, value):
    capability = catalog_of(only=create_model("Input", v=hint).model_json_schema()).select("tools", {})
    capability.validate(input := capability.coerce({"v": value}))
    return input["v"]


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (list[float], [1.25, "2.50", "1e-5", "+5"], [1.25, 2.5, 1e-5, 5]),
        (list[float] | None, ["2.50"], [2.5]),
        (list[int], ["007", "1e3", "12345678901234567890123"], [7, 1000, 12345678901234567890123]),
        (list[str], [1, 2.5, True], ["1", "2.5", "true"]),
        (list[str], "[3.10, 1e3]", ["3.10", "1e3"]),
        (list[float], "[3.10]", [3.1]),
        (list[Any], "[3.10]", [3.1]),
        (dict[str, list[bool]], {"a": ["True"]}, {"a": [True]}),
        (tuple[str, float], [1, "2.50"], ["1", 2.5]),
        (Point, {"x": "1.50", "near": [{"x": "2.50"}]}, {"x": 1.5, "near": [{"x": 2.5}]}),
        (Point | Label, {"kind": "label", "x": 1}, {"kind": "label", "x": "1"}),
        (Label | Point, {"kind": "point", "x": "1.50"}, {"kind": "point", "x": 1.5}),
        (list[Rate], ["0.50"], [0.5]),
        (list[Literal["1", 2, "auto"]], [1, "2"], ["1", 2]),
        (tuple[str | float, Any, float], ["3.10", "3.10", "3.10"], ["3.10", "3.10", 3.1]),
        (str, None, ""),
    ],
)
def test_a_value_gets_its_schemas_type_at_any_depth(hint, value, expected):
    assert json.dumps(coerced(hint, value)) == json.dumps(expected)


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (list[int], ["2.50"]),
        (list[float], ["1e999"]),
        (list[float], ["nan"]),
        (list[bool], [1]),
        (list[str], [None]),
    ],
)
def test_what_would_lose_something_is_refused(hint, value):
    with pytest.raises(InputError, match=r"input\.v\[0\]"):
        coerced(hint, value)


def test_a_union_that_contains_itself_is_fitted_once_per_value():
    option = {"type": "array", "items": {"$ref": "#/$defs/tree"}}
    tree = {"anyOf": [option, dict(option), {"type": "number"}]}
    catalog = catalog_of(only={"properties": {"v": {"$ref": "#/$defs/tree"}}, "$defs": {"tree": tree}})
    value = json.loads("[" * 20 + '"2.50"' + "]" * 20)
    assert json.dumps(catalog.select("tools", {}).coerce({"v": value})["v"]).strip("[]") == "2.5"


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.integers()))
def test_numbers_come_back_from_their_text(numbers):
    assert coerced(list[float], coerced(list[str], numbers)) == numbers


BROKEN = {"type": "object", "properties": {"a": {"$ref": "#/$defs/missing"}}}


def test_an_action_with_a_broken_schema_is_named_and_the_others_work():
    catalog = catalog_of(good={}, bad=BROKEN, other={})
    assert [each.action.name for each in catalog.offered()] == ["good", "other"]
    catalog.check(Step(id="a", agent="tools", input={"op": "good"}))
    with pytest.raises(InputError, match=r"'bad' of tools is unavailable: its input schema .*missing"):
        catalog.check(Step(id="a", agent="tools", input={"op": "bad"}))


def test_the_only_action_left_reaches_its_agent_with_an_op():
    catalog = catalog_of(good={"type": "object", "properties": {}, "additionalProperties": False}, bad=BROKEN)
    (verb,) = verbs_of(catalog)
    input = {"op": verb.op} if verb.op else {}
    catalog.check(Step(id="a", agent="tools", input=input))
    assert catalog.select("tools", input).coerce(input) == {"op": "good"}


def test_an_agent_with_no_working_action_is_unavailable():
    assert "schema is not valid" in catalog_of(bad=BROKEN).agents["tools"].error
