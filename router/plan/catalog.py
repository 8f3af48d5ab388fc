"""What the registered agents can do: their actions, risks and input schemas."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, reduce
from operator import getitem
from typing import Any

from switchboard.common.errors import InputError, Place, did_you_mean, dotted
from switchboard.common.protocol.messages import RISKS, Action, NodeDescriptor, Risk, Schema
from switchboard.common.protocol.plan import Step
from switchboard.common.text import clip, one_line
from switchboard.common.values import coercion
from switchboard.common.values.references import for_model
from switchboard.common.values.validation import validator_for
from switchboard.router.plan.kept import KeptPlans
from switchboard.router.plan.templates import may_refer, references


class Capability:
    """One action of one agent."""

    def __init__(self, agent: NodeDescriptor, action: Action) -> None:
        self.agent = agent
        self.action = action
        self.risk: Risk = action.risk if "risk" in action.model_fields_set else agent.risk
        self.fields: dict[str, Schema] = {}
        self.error = ""  # what is wrong with its schema
        self.is_last_left = False  # the agent's other actions are broken, though it still needs an `op`
        try:
            self.validator = validator_for(action.inputs)
            properties = for_model(action.inputs.get("properties", {}))
            self.fields = {name: each if isinstance(each, dict) else {} for name, each in properties.items()}
        except (ValueError, AttributeError, TypeError) as error:
            self.error = f"its input schema is not valid: {str(error).splitlines()[0]}"
        self.templates = {name for name, field in self.fields.items() if field.get("x-template")}

    @cached_property
    def types(self) -> dict[str, set[str]]:
        inputs = self.action.inputs
        return {name: coercion.types(inputs["properties"][name], inputs) for name in self.fields}

    @cached_property
    def prompt_field(self) -> str | None:
        """The field that takes a step's `prompt`."""
        marked = (name for name, field in self.fields.items() if field.get("x-prompt"))
        names = [*self.action.inputs.get("required", []), *self.fields]
        return next(marked, None) or next(
            (name for name in names if "string" in self.types.get(name, ())), None
        )

    def coerce(self, input: Any) -> Any:
        """Gives each part of an input the type that its schema wants, where that loses nothing."""
        if self.is_last_left and isinstance(input, dict):
            input = {"op": self.action.name} | input
        if self.accepts(input):
            return input
        if isinstance(input, dict):
            input = {name: "" if self._is_empty_text(name, value) else value for name, value in input.items()}
        fitted = coercion.coerce(input, self.action.inputs)
        # The action and its templates were chosen by the input's fields, so it may not gain or lose them.
        return fitted if isinstance(fitted, dict) == isinstance(input, dict) else input

    def accepts(self, input: Any) -> bool:
        """Whether an input fits just as it is."""
        return self.validator.is_valid(self._without_op(input))

    def _is_empty_text(self, name: str, value: Any) -> bool:
        return value is None and self.types.get(name, set()) & {"string", "null"} == {"string"}

    def _without_op(self, input: Any) -> Any:
        if isinstance(input, dict) and "op" in input and "op" not in self.fields:
            input = input.copy()
            del input["op"]
        return input

    def validate(self, input: Any, pending: bool = False, partial: bool = False) -> None:
        """`pending` passes values that still hold references, and `partial` missing fields."""
        input = self._without_op(input)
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
            said = clip(error.message, 300)
            if self._wants_file(error.schema_path):
                said = f"{one_line(error.instance, 80)} is not a file. Give a step's result that is one."
            raise InputError(f"{dotted(place)} of {self.agent.id}: {said}", place)

    def _wants_file(self, path: Sequence[str | int]) -> bool:
        """Whether the rule at this path of the schema is a file's, or an optional file's."""
        with suppress(LookupError, TypeError, AttributeError):
            schema = reduce(getitem, path[:-1], self.action.inputs)  # type: ignore[arg-type]
            return all(each["x-file"] for each in schema.get("anyOf", [schema]) if each != {"type": "null"})
        return False


class Catalog:
    def __init__(self) -> None:
        self.agents: dict[str, NodeDescriptor] = {}
        self.actions: dict[str, dict[str, Capability]] = {}
        self.plans = KeptPlans()  # that were checked against the agents as they are now

    def add(self, agent: NodeDescriptor) -> None:
        """An agent without actions has one, named after itself. It is unavailable if none can work."""
        whole = Action(name=agent.id, description=agent.description, schema=agent.inputs, risk=agent.risk)
        actions = self.actions[agent.id] = {a.name: Capability(agent, a) for a in agent.actions or [whole]}
        if all(errors := [capability.error for capability in actions.values()]):
            agent.error = errors[0]
        shown = [capability for capability in actions.values() if not capability.action.hidden]
        working = [capability for capability in shown if not capability.error]
        if len(working) == 1 and len(shown) > 1:
            working[0].is_last_left = True
        self.agents[agent.id] = agent
        self.plans = KeptPlans()

    def remove(self, id: str) -> None:
        del self.agents[id], self.actions[id]
        self.plans = KeptPlans()

    def available(self) -> list[NodeDescriptor]:
        return [agent for agent in self.agents.values() if not agent.error]

    def offered(self) -> list[Capability]:
        """What the planner may choose from."""
        every = (capability for actions in self.actions.values() for capability in actions.values())
        return [each for each in every if not (each.error or each.agent.error or each.action.hidden)]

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
        capability = self._pick(self.agent(name), input)
        if capability.error:
            action = f"the op '{capability.action.name}' of {capability.agent.id}"
            raise InputError(f"{action} is unavailable: {capability.error}", ("input", "op"))
        return capability

    def _pick(self, agent: NodeDescriptor, input: Any) -> Capability:
        if agent.error:
            raise InputError(f"agent '{agent.id}' is unavailable: {agent.error}", ("agent",))
        actions = self.actions[agent.id]
        op = input.get("op") if isinstance(input, dict) else None
        if isinstance(op, str) and op in actions:
            return actions[op]
        offered = [name for name, capability in actions.items() if not capability.action.hidden]
        if len(offered) == 1 and (op is None or not agent.control or "op" in actions[offered[0]].fields):
            return actions[offered[0]]
        offered = [name for name in offered if not actions[name].error]
        if op is None and len(offered) == 1:  # the planner writes no `op` where it is offered no choice
            return actions[offered[0]]
        if op is None:
            raise InputError(f"{agent.id} needs an `op`: one of {', '.join(offered)}.", ("input",))
        raise InputError(f"{agent.id} has no op '{op}'. {did_you_mean(str(op), offered)}", ("input", "op"))

    def uses_model(self, step: Step) -> bool:
        agent = self.agents.get(step.agent)
        return step.compose is not None or (agent is not None and agent.uses_model)

    def schema_for(self, step: Step) -> Schema:
        """The schema of a step's input. If a reference picks the action, that of the one with its fields."""
        with suppress(InputError):  # reported by `check`
            if isinstance(step.input, dict) and may_refer(step.input.get("op")):
                actions = [
                    each for each in self.actions[self.agent(step.agent).id].values() if not each.error
                ]
                actions.sort(key=lambda each: len(step.input.keys() - each.fields.keys()))
                return actions[0].action.inputs if actions else {}
            return self.select(step.agent, step.input).action.inputs
        return {}

    def risk(self, step: Step) -> Risk:
        """A step's risk before its references are filled. What cannot be told counts as the worst."""
        if not step.agent:
            return "read"
        with suppress(InputError):
            return self.select(step.agent, step.input).risk
        return RISKS[-1]

    def check(self, step: Step) -> None:
        """Refuses a step whose input cannot fit its agent, whatever its references turn out to be."""
        if step.is_incremental:
            self._check_tracking(step)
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
        if step.model and ("model" in capability.fields or not capability.agent.uses_model):
            _make_model_an_input(step)
        input = with_prompt(capability, step, step.input, step.prompt)
        if capability.is_last_left or not capability.accepts(input):
            fitted = capability.coerce(input)
            capability.validate(fitted, pending=not step.literal, partial=step.compose is not None)

    def _check_tracking(self, step: Step) -> None:
        field = "sources" if step.sources else "outputs"
        if not step.agent:
            raise InputError(
                f"`{field}` is for a step with `run` or `agent`, which reads the files.", (field,)
            )
        agent = self.agent(step.agent)
        if not (agent.checks_files or agent.error):
            raise InputError(f"{agent.id} is not built with the SDK, so it cannot check `{field}`.", (field,))
        if "" in getattr(step, field):
            raise InputError(f"`{field}` has an empty path. Write . for the workspace itself.", (field,))
        for pattern in step.sources:
            if re.search(r"[^/{,]\*\*|\*\*[^/},]", pattern):
                problem = (
                    f"sources: in {pattern}, ** would enter no folder. Write it alone, as in src/**/*.c."
                )
                raise InputError(problem, ("sources",))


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


def _make_model_an_input(step: Step) -> None:
    """For an agent that picks its model by an input of its own, as a coding program does."""
    if not isinstance(step.input, dict):
        raise InputError("`input` must be a mapping, to take the step's `model`.", ("model",))
    step.input, step.model = step.input | {"model": step.model}, None
