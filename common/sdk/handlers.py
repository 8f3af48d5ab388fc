"""A function as an action: its signature gives the schema, and checks each input."""

import inspect
import json
from collections.abc import Awaitable, Callable, Collection, Container
from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from switchboard.common.errors import StepError, did_you_mean, invalid
from switchboard.common.protocol.messages import Action, Template
from switchboard.common.sdk.context import Context
from switchboard.common.values import references
from switchboard.common.values.binary import validated
from switchboard.common.values.files import File

Setup = Callable[[], Awaitable[None]]


@dataclass
class Handler:
    action: Action
    call: Callable[[Any, Any], Any]  # takes the input without `op`, and the context
    blocking: bool = False  # runs in a thread
    wants_context: bool = True
    function: Callable[..., Any] | None = None  # the author's, if the action was made from one
    preview: "Handler | None" = None  # takes the same input, and says what `call` would change


def handler_for(function: Callable[..., Any], **options: Any) -> Handler:
    check_options("An action", options, Action.model_fields)  # a misspelt `risk` must not mean "read"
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


def add_preview(handler: Handler, function: Callable[..., Any]) -> None:
    assert handler.function
    call = _caller(function, _Input(handler.function))
    handler.action.previews = True
    handler.preview = Handler(handler.action, call, blocking=not inspect.iscoroutinefunction(function))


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

    def parse(self, input: dict[str, Any], wanted: Container[str]) -> dict[str, Any]:
        try:
            values = validated(self.model.model_validate, input).__dict__
        except ValidationError as error:
            raise StepError(str(invalid(error, self.names)), retryable=False) from None
        for value in values.values():
            if isinstance(value, Template):
                _insert_paths(value)
        return {name: values[f"field_{index}"] for index, name in enumerate(self.names) if name in wanted}


def _insert_paths(template: Template) -> None:
    """A file that is inserted into a command stands there as the path of a copy."""
    for index in template.files:
        template.values[index] = str(File.of(json.loads(template.values[index])).path)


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
        return function(**input.parse(given, names), **dict.fromkeys(contexts, context))

    return call


def check_options(owner: str, options: dict[str, Any], known: Collection[str]) -> None:
    if unknown := [name for name in options if name not in known]:
        raise TypeError(f"{owner} has no option '{unknown[0]}'. {did_you_mean(unknown[0], known)}")


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def bytes_schema(self, schema: Any) -> dict[str, Any]:
        return {"anyOf": [{"type": "string"}, dict(references.SCHEMA)]}
