"""The Agent SDK: functions in, a descriptor and a dora node out."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn, TypeVar, get_type_hints, overload

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from switchboard.common.errors import StepError, did_you_mean, invalid
from switchboard.common.protocol.messages import RISKS, Action, Example, NodeDescriptor, Risk, Schema
from switchboard.common.sdk.context import Context

F = TypeVar("F", bound=Callable[..., Any])
Setup = Callable[[], Awaitable[None]]


@dataclass
class Handler:
    action: Action
    call: Callable[[Any, Any], Any]  # takes the input without `op`, and the context
    blocking: bool = False  # runs in a thread
    wants_context: bool = True


class Agent:
    """`options` are further fields of NodeDescriptor, such as `aggregate`, `timeout` or `uses_model`."""

    def __init__(self, id: str, description: str, concurrency: int = 1, **options: Any) -> None:
        for name in options.keys() - NodeDescriptor.model_fields.keys():
            raise TypeError(
                f"Agent has no option '{name}'. {did_you_mean(name, NodeDescriptor.model_fields)}"
            )
        self.info = NodeDescriptor(id=id, description=description, concurrency=concurrency, **options)
        self.handlers: dict[str, Handler] = {}
        self.listeners: dict[str, Callable[[list[Any]], None]] = {}  # for further inputs of the node

    @overload
    def action(self, function: F, /) -> F: ...

    @overload
    def action(
        self,
        *,
        name: str = ...,
        risk: Risk = ...,
        examples: Sequence[Example | dict[str, Any]] = ...,
        answers: bool = ...,
        hidden: bool = ...,
    ) -> Callable[[F], F]: ...

    def action(self, *functions: Any, **options: Any) -> Any:
        """Makes a function an action. Its signature is the schema, and its docstring the description."""

        def register(function: F) -> F:
            handler = handler_for(function, **{"risk": self.info.risk} | options)
            self.handlers[handler.action.name] = handler
            return function

        return register(*functions) if functions else register

    def descriptor(self) -> NodeDescriptor:
        actions = [handler.action for handler in self.handlers.values()]
        risks: list[Risk] = [action.risk for action in actions if not action.hidden]
        derived = {
            "actions": actions,
            "inputs": _inputs(actions),
            "risk": max(risks, key=RISKS.index, default=self.info.risk),
            "control": True,
            "uses_context": any(handler.wants_context for handler in self.handlers.values()),
        }
        return self.info.model_copy(update=derived)

    def select(self, input: Any) -> tuple[Handler, dict[str, Any]]:
        """The action that an input names with `op`, and the rest of the input."""
        if not isinstance(input, dict | None):
            raise StepError("the input must be an object of named fields.", retryable=False)
        arguments = dict(input or {})
        offered = [name for name, handler in self.handlers.items() if not handler.action.hidden]
        if len(offered) == 1 and arguments.get("op") not in self.handlers:
            return self.handlers[offered[0]], arguments
        if (name := str(arguments.pop("op", ""))) not in self.handlers:
            raise StepError(f"unknown op '{name}'. {did_you_mean(name, offered)}", retryable=False)
        return self.handlers[name], arguments

    def serve(self, setup: Setup | None = None, check: Setup | None = None) -> NoReturn:
        """Runs as a dora node until the dataflow stops.

        `setup` runs once connected, and `check` every few seconds after it. While either raises, the
        agent is unavailable with that error, and `setup` is tried again.
        """
        from switchboard.common.link import connect, run_node
        from switchboard.common.sdk.runtime import Worker

        run_node(Worker(self, connect()).serve(setup, check))


def handler_for(function: Callable[..., Any], **options: Any) -> Handler:
    for name in options.keys() - Action.model_fields.keys():  # a misspelt `risk` must not mean "read"
        raise TypeError(f"An action has no option '{name}'. {did_you_mean(name, Action.model_fields)}")
    hints = get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters
    contexts = [
        name
        for name in parameters
        if hints.get(name, Context if name in ("ctx", "context") else Any) is Context
    ]
    # Fields go by alias, so that a parameter may be called `json`, `copy` or `schema`.
    names = {f"field_{index}": name for index, name in enumerate(parameters) if name not in contexts}
    fields: dict[str, Any] = {}
    for field, name in names.items():
        hint, parameter = hints.get(name, Any), parameters[name]
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{function.__name__}: '{parameter}' cannot be an input. Give each a name.")
        default = ... if parameter.default is parameter.empty else parameter.default
        described = default if isinstance(default, FieldInfo) else Field(default)
        fields[field] = Annotated[hint, described, Field(alias=name)]
    model = create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)

    def call(input: dict[str, Any], context: Context) -> Any:
        try:
            values = model.model_validate(input).__dict__
        except ValidationError as error:
            raise StepError(str(invalid(error, names.values())), retryable=False) from None
        return function(
            **{name: values[field] for field, name in names.items()}, **dict.fromkeys(contexts, context)
        )

    schema = model.model_json_schema(schema_generator=_Untitled)
    del schema["title"]
    defaults = {"name": function.__name__, "description": inspect.getdoc(function) or "", "schema": schema}
    action = Action.model_validate(defaults | options)
    return Handler(action, call, not inspect.iscoroutinefunction(function), bool(contexts))


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _inputs(actions: list[Action]) -> Schema:
    offered = [action for action in actions if not action.hidden]
    if len(offered) == 1:
        return offered[0].inputs
    properties = {"op": {"enum": [action.name for action in offered]}}
    definitions: Schema = {}
    for action in offered:
        properties = action.inputs.get("properties", {}) | properties
        definitions |= action.inputs.get("$defs", {})
    schema = {"type": "object", "properties": properties, "required": ["op"]}
    return schema | {"$defs": definitions} if definitions else schema
