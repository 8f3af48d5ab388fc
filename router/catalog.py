"""What the registered agents can do: their actions, risks and input schemas."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import jsonschema_rs

from common.errors import InputError, Place, did_you_mean, dotted
from common.protocol import RISKS, Action, NodeDescriptor, Risk, Schema
from common.text import as_text, clip, parse_json
from router.plan import Step
from router.templates import may_refer, references


class Capability:
    """One action of one agent."""

    def __init__(self, agent: NodeDescriptor, action: Action) -> None:
        self.agent = agent
        self.action = action
        self.risk: Risk = action.risk if "risk" in action.model_fields_set else agent.risk
        self.fields: dict[str, Schema] = {
            name: field if isinstance(field, dict) else {}
            for name, field in action.inputs.get("properties", {}).items()
        }
        self.templates = {name for name, field in self.fields.items() if field.get("x-template")}
        self.types = {name: _types(field) for name, field in self.fields.items()}
        # An agent's schema is data from outside: its `$ref`s must not make the router fetch anything.
        self.validator = jsonschema_rs.validator_for(action.inputs, retriever=_refuse)

    @cached_property
    def prompt_field(self) -> str | None:
        """The field that takes a step's `prompt`."""
        marked = (name for name, field in self.fields.items() if field.get("x-prompt"))
        names = [*self.action.inputs.get("required", []), *self.fields]
        return next(marked, None) or next(
            (name for name in names if "string" in self.types.get(name, ())), None
        )

    def coerce(self, input: Any) -> Any:
        """Gives each field the type that its schema wants, where that loses nothing."""
        if not isinstance(input, dict):
            return input
        return {name: _coerced(value, self.types.get(name)) for name, value in input.items()}

    def validate(self, input: Any, pending: bool = False, partial: bool = False) -> None:
        """`pending` passes values that still hold references, and `partial` missing fields."""
        if isinstance(input, dict) and "op" in input and "op" not in self.fields:
            input = {name: value for name, value in input.items() if name != "op"}
        if self.validator.is_valid(input):
            return
        if isinstance(input, dict) and self.action.inputs.get("additionalProperties") is False:
            for name in (name for name in input if name not in self.fields):
                hint = did_you_mean(name, self.fields)
                raise InputError(f"{self.agent.id} has no input '{name}'. {hint}", ("input", name))
        for error in self.validator.iter_errors(input):
            place: Place = ("input", *error.instance_path)
            missing = error.schema_path[-1:] == ["required"]
            if (partial and missing) or (pending and not missing and any(references(error.instance))):
                continue
            raise InputError(f"{dotted(place)} of {self.agent.id}: {clip(error.message, 300)}", place)


class Catalog:
    def __init__(self) -> None:
        self.agents: dict[str, NodeDescriptor] = {}
        self.actions: dict[str, dict[str, Capability]] = {}

    def add(self, agent: NodeDescriptor) -> None:
        """An agent without actions has one, named after itself. A broken schema makes it unavailable."""
        whole = Action(name=agent.id, description=agent.description, schema=agent.inputs, risk=agent.risk)
        try:
            self.actions[agent.id] = {a.name: Capability(agent, a) for a in agent.actions or [whole]}
        except (ValueError, AttributeError, TypeError, jsonschema_rs.ReferencingError) as error:
            agent.error = f"its input schema is not valid: {str(error).splitlines()[0]}"
            self.actions[agent.id] = {}
        self.agents[agent.id] = agent

    def offered(self) -> list[Capability]:
        """What the planner may choose from."""
        every = (capability for actions in self.actions.values() for capability in actions.values())
        return [each for each in every if not each.agent.error and not each.action.hidden]

    def agent(self, name: str) -> NodeDescriptor:
        """An agent by its id or its alias."""
        if name in self.agents:
            return self.agents[name]
        for agent in self.agents.values():
            if name.casefold() in (agent.id.casefold(), agent.alias.casefold()):
                return agent
        raise InputError(f"unknown agent '{name}'. {did_you_mean(name, self.agents)}", ("agent",))

    def select(self, name: str, input: Any) -> Capability:
        """The action that an input picks with `op`."""
        agent = self.agent(name)
        if agent.error:
            raise InputError(f"agent '{agent.id}' is unavailable: {agent.error}", ("agent",))
        actions = self.actions[agent.id]
        op = input.get("op") if isinstance(input, dict) else None
        if isinstance(op, str) and op in actions:
            return actions[op]
        offered = [name for name, capability in actions.items() if not capability.action.hidden]
        if len(offered) == 1 and (op is None or not agent.control or "op" in actions[offered[0]].fields):
            return actions[offered[0]]
        if op is None:
            raise InputError(f"{agent.id} needs an `op`: one of {', '.join(offered)}.", ("input",))
        raise InputError(f"{agent.id} has no op '{op}'. {did_you_mean(str(op), offered)}", ("input", "op"))

    def risk(self, step: Step) -> Risk:
        """A step's risk before its references are filled. What cannot be told counts as the worst."""
        if not step.agent:
            return "read"
        with suppress(InputError):
            return self.select(step.agent, step.input).risk
        return RISKS[-1]

    def check(self, step: Step) -> None:
        """Refuses a step whose input cannot fit its agent, whatever its references turn out to be."""
        if not step.agent:
            return
        if step.agent not in self.agents:
            step.agent = self.agent(step.agent).id
        if not step.literal and isinstance(step.input, dict) and may_refer(step.input.get("op")):
            step.risk = RISKS[-1]
            return
        capability = self.select(step.agent, step.input)
        if step.risk != capability.risk:
            step.risk = capability.risk
        input = with_prompt(capability, step, step.input, step.prompt)
        capability.validate(
            capability.coerce(input), pending=not step.literal, partial=step.compose is not None
        )


def with_prompt(capability: Capability, step: Step, input: Any, prompt: Any) -> Any:
    """The input with the step's prompt in the agent's main text field, unless `{{prompt}}` places it."""
    if step.prompt is None or (
        not step.literal and any(r.kind == "prompt" for r, _ in references(step.input))
    ):
        return input
    if (field := capability.prompt_field) is None or not isinstance(input, dict):
        if input:
            raise InputError(
                f"{step.agent} has no text field for `prompt`. Place it with {{{{prompt}}}}.", ("prompt",)
            )
        return prompt
    if field in input:
        raise InputError(f"`prompt` and `input.{field}` both set the same field. Keep one.", ("prompt",))
    return {**input, field: prompt}


def _refuse(uri: str) -> Any:
    raise ValueError(f"it refers to {uri}")


def _types(field: Schema) -> set[str]:
    """The JSON types that a field takes; none if that is open."""
    kinds = [option.get("type") for option in field.get("anyOf", [field])]
    return (
        set()
        if None in kinds
        else {name for kind in kinds for name in ([kind] if isinstance(kind, str) else kind)}
    )


def _coerced(value: Any, types: set[str] | None) -> Any:
    if not types or _JSON_TYPES.get(type(value), set()) & types:
        return value
    if isinstance(value, str):
        with suppress(ValueError):
            if _JSON_TYPES[type(parsed := parse_json(value))] & types:
                return parsed
    return as_text(value) if "string" in types else value


_JSON_TYPES: dict[type, set[str]] = {
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}
