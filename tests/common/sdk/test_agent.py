from typing import Annotated, Literal

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field

from switchboard import Agent, Context, Prompt, StepError, Template
from switchboard.common.protocol.messages import ADVANCED
from tests.steps import Step


class Place(BaseModel):
    city: str


@pytest.fixture
def agent():
    agent = Agent("weather", "Weather for any city.", concurrency=8)

    @agent.action
    async def forecast(city: str, days: int = Field(1, ge=1, description="How far ahead.")) -> str:
        """Forecast for the next few days."""
        return f"{city} {days}"

    return agent


def test_the_signature_is_the_schema(agent):
    descriptor = agent.descriptor()
    assert descriptor.inputs == {
        "type": "object",
        "properties": {
            "city": {"type": "string"},
            "days": {"type": "integer", "default": 1, "minimum": 1, "description": "How far ahead."},
        },
        "required": ["city"],
        "additionalProperties": False,
    }
    assert descriptor.actions[0].description == "Forecast for the next few days."
    assert (descriptor.risk, descriptor.control, descriptor.uses_context) == ("read", True, False)


def test_one_action_needs_no_op(agent, tmp_path):
    step = Step(agent, tmp_path)
    assert step(city="Oslo") == step(op="forecast", city="Oslo") == "Oslo 1"


def test_op_picks_among_several_actions(agent, tmp_path):
    @agent.action(risk="write")
    def save(place: Place, ctx: Context):
        return place.city, ctx.workspace

    assert Step(agent, tmp_path)(op="save", place={"city": "Oslo"}) == ("Oslo", tmp_path)
    assert agent.descriptor().risk == "write"
    assert not jsonschema_rs.is_valid(agent.descriptor().inputs, {"op": "save", "place": {}})
    with pytest.raises(StepError, match="Did you mean 'save'"):
        agent.select({"op": "safe"})


@pytest.mark.parametrize(
    "input, message",
    [
        ({"citty": "Oslo"}, "unknown field 'citty'. Did you mean 'city'"),
        ({}, "city: Field required"),
        ({"city": "Oslo", "days": 0}, "days: .* greater than or equal to 1"),
    ],
)
def test_bad_input_is_named_and_not_retried(agent, tmp_path, input, message):
    with pytest.raises(StepError, match=message) as failure:
        Step(agent, tmp_path)(**input)
    assert not failure.value.retryable


def test_fields_can_be_marked_and_have_any_name(tmp_path):
    agent = Agent("marks", "")

    @agent.action
    def act(
        json: Template, copy: Prompt, _op: Annotated[Literal["a", "b"], ADVANCED] = "a", context: str = ""
    ):
        return json.parts, json.values, copy, _op, context

    fields = agent.descriptor().inputs["properties"]
    assert fields["json"]["x-template"] and fields["copy"]["x-prompt"] and fields["_op"]["x-advanced"]
    given = {"json": {"parts": ["a", "c"], "values": ["b"]}, "copy": "text", "context": "mine"}
    assert Step(agent, tmp_path)(**given) == (["a", "c"], ["b"], "text", "a", "mine")


def test_an_authors_mistake_shows_at_once(agent):
    with pytest.raises(TypeError, match="Did you mean 'aggregate'"):
        Agent("a", "", agregate=True)
    with pytest.raises(TypeError, match=r"'\*\*rest' cannot be an input"):
        agent.action(lambda **rest: rest)
    with pytest.raises(TypeError, match="Did you mean 'risk'"):
        agent.action(risks="write")(lambda: None)


@pytest.mark.parametrize("name", ["file_op", "react", "shell"])
def test_built_in_examples_fit_their_schemas(name):
    for action in __import__(f"switchboard.agents.{name}", fromlist=["agent"]).agent.descriptor().actions:
        assert action.description and action.examples
        for example in action.examples:
            jsonschema_rs.validate(action.inputs, example.input)
