"""The Agent SDK: functions in, a descriptor and a dora node out."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Sequence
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
    function: Callable[..., Any] | None = None  # the author's, if the action was made from one
    preview: "Handler | None" = None  # takes the same input, and says what `call` would change


class Agent:
    """`options` are further fields of NodeDescriptor, such as `aggregate`, `timeout` or `uses_model`."""

    def __init__(self, id: str, description: str, concurrency: int = 1, **options: Any) -> None:
        _check_options("Agent", options, NodeDescriptor.model_fields)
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

    def preview(self, action: Callable[..., Any]) -> Callable[[F], F]:
        """Makes a function say what `action` would change, as a diff or a Preview, and change nothing.

        It gets those of the action's arguments that it names.
        """
        handlers = [handler for handler in self.handlers.values() if handler.function is action]
        if not handlers:
            raise TypeError(f"preview takes one of this agent's actions, and {action!r} is not one.")

        def register(function: F) -> F:
            call = _caller(function, _Input(action))
            for handler in handlers:
                handler.action.previews = True
                handler.preview = Handler(handler.action, call, not inspect.iscoroutinefunction(function))
            return function

        return register

    def descriptor(self) -> NodeDescriptor:
        actions = [handler.action for handler in self.handlers.values()]
        risks: list[Risk] = [action.risk for action in actions if not action.hidden]
        derived = {
            "actions": actions,
            "inputs": _inputs(actions),
            "risk": max(risks, key=RISKS.index, default=self.info.risk),
            "control": True,
            "uses_context": any(
                handler.wants_context or handler.preview for handler in self.handlers.values()
            ),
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
        from switchboard.common.sdk.runtime import Runtime

        run_node(Runtime(self, connect()).serve(setup, check))


def handler_for(function: Callable[..., Any], **options: Any) -> Handler:
    _check_options("An action", options, Action.model_fields)  # a misspelt `risk` must not mean "read"
    input = _Input(function)
    schema = input.model.model_json_schema(schema_generator=_Untitled)
    del schema["title"]
    defaults = {"name": function.__name__, "description": inspect.getdoc(function) or "", "schema": schema}
    return Handler(
        Action.model_validate(defaults | options),
        _caller(function, input),
        blocking=not inspect.iscoroutinefunction(function),
        wants_context=bool(_context_parameters(function)),
        function=function,
    )


class _Input:
    """The input that a function's signature asks for."""

    def __init__(self, function: Callable[..., Any]) -> None:
        hints = get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters
        contexts = _context_parameters(function)
        self.names = [name for name in parameters if name not in contexts]
        fields: dict[str, Any] = {}
        for index, name in enumerate(self.names):
            hint, parameter = hints.get(name, Any), parameters[name]
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{function.__name__}: '{parameter}' cannot be an input. Give each a name.")
            default = ... if parameter.default is parameter.empty else parameter.default
            described = default if isinstance(default, FieldInfo) else Field(default)
            # Fields go by alias, so that a parameter may be called `json`, `copy` or `schema`.
            fields[f"field_{index}"] = Annotated[hint, described, Field(alias=name)]
        self.model = create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)

    def parse(self, input: dict[str, Any]) -> dict[str, Any]:
        try:
            values = self.model.model_validate(input).__dict__
        except ValidationError as error:
            raise StepError(str(invalid(error, self.names)), retryable=False) from None
        return {name: values[f"field_{index}"] for index, name in enumerate(self.names)}


def _context_parameters(function: Callable[..., Any]) -> list[str]:
    """Those annotated as Context and, without an annotation, those called `ctx` or `context`."""
    hints = {"ctx": Context, "context": Context} | get_type_hints(function, include_extras=True)
    return [name for name in inspect.signature(function).parameters if hints.get(name) is Context]


def _caller(function: Callable[..., Any], input: _Input) -> Callable[[dict[str, Any], Context], Any]:
    contexts = _context_parameters(function)
    names = [name for name in inspect.signature(function).parameters if name not in contexts]
    if unknown := [name for name in names if name not in input.names]:
        hint = did_you_mean(unknown[0], input.names)
        raise TypeError(f"{function.__name__}: the action has no input '{unknown[0]}'. {hint}")

    def call(given: dict[str, Any], context: Context) -> Any:
        values = input.parse(given)
        return function(**{name: values[name] for name in names}, **dict.fromkeys(contexts, context))

    return call


def _check_options(owner: str, options: dict[str, Any], known: Collection[str]) -> None:
    if unknown := [name for name in options if name not in known]:
        raise TypeError(f"{owner} has no option '{unknown[0]}'. {did_you_mean(unknown[0], known)}")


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
