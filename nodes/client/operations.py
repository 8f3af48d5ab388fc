"""An HTTP operation is a function. Its signature says what it takes from a request, and what it answers.

FastAPI only describes these, in openapi.py. Serving through it would double this node's start and its time
for a call.
"""

import asyncio
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from switchboard.common.errors import InputError, dotted
from switchboard.common.text import well_formed

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])
Place = Literal["path", "query", "header", "body"]


@dataclass(frozen=True)
class Header:
    """Marks a parameter that comes from this header."""

    name: str


@dataclass(frozen=True)
class BuiltBy:
    """Marks a parameter that is this function's result. Its own parameters come from the request."""

    function: Callable[..., Any]


class Input:
    """One value of a request. A model is its body, and what the path does not name is in the query."""

    def __init__(self, parameter: inspect.Parameter, route: Route) -> None:
        self.parameter, annotation = parameter, parameter.annotation
        header = _mark(parameter, Header)
        self.name = header.name if header else parameter.name
        self.place: Place = "header" if header else "path" if self.name in route.param_convertors else "query"
        if any(map(_is_model, (annotation, *get_args(annotation)))):
            self.place = "body"
        self.adapter: TypeAdapter[Any] = TypeAdapter(annotation)

    async def read(self, request: Request) -> Any:
        given: Any
        match self.place:
            case "body":
                given = await _text_of(request) or None
            case "header":
                given = request.headers.get(self.name)
            case "path":
                given = request.path_params[self.name]
            case "query":
                given = request.query_params.get(self.name)
        if given is not None:
            validate = self.adapter.validate_json if self.place == "body" else self.adapter.validate_python
            return _valid(self.name, validate, given)
        if self.parameter.default is inspect.Parameter.empty:
            raise InputError(f"{self.name}: Field required")
        return self.parameter.default


class Call:
    """A function, with where each of its arguments comes from."""

    def __init__(self, function: Callable[..., Any], route: Route) -> None:
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function)
        self.sources: dict[str, Input | Call | None] = {}  # None stands for the request itself
        for name, parameter in inspect.signature(function).parameters.items():
            if built := _mark(parameter, BuiltBy):
                self.sources[name] = Call(built.function, route)
            else:
                self.sources[name] = None if parameter.annotation is Request else Input(parameter, route)

    def inputs(self) -> list[Input]:
        found: list[Input] = []
        for source in filter(None, self.sources.values()):
            found += source.inputs() if isinstance(source, Call) else [source]
        return found

    async def read(self, request: Request) -> Any:
        arguments = {
            name: await each.read(request) if each else request for name, each in self.sources.items()
        }
        if self.is_async:
            return await self.function(**arguments)
        return await asyncio.to_thread(self.function, **arguments)


class Operation:
    """Its validators are built by its first call, since most dataflows never get most calls."""

    def __init__(
        self, method: str, path: str, function: Callable[..., Any], described: dict[str, Any]
    ) -> None:
        self.method = method
        self.function = function
        self.described = described
        self.route = Route(path, self, methods=[method])

    @cached_property
    def call(self) -> Call:
        return Call(self.function, self.route)

    @cached_property
    def answer_type(self) -> Any:
        return self.described.get("response_model") or inspect.signature(self.function).return_annotation

    @cached_property
    def _answers(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.answer_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = await self.call.read(Request(scope, receive))
        if not isinstance(answer, Response):
            data = self._answers.dump_json(self._answers.validate_python(answer), by_alias=True)
            answer = Response(data, media_type="application/json")
        await answer(scope, receive, send)


class Operations(list[Operation]):
    """Its methods are decorators. Their keywords are those of FastAPI's, for the description."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix

    def get(self, path: str, **described: Any) -> Callable[[Function], Function]:
        return self._adding("GET", path, described)

    def post(self, path: str, **described: Any) -> Callable[[Function], Function]:
        return self._adding("POST", path, described)

    def put(self, path: str, **described: Any) -> Callable[[Function], Function]:
        return self._adding("PUT", path, described)

    def delete(self, path: str, **described: Any) -> Callable[[Function], Function]:
        return self._adding("DELETE", path, described)

    def _adding(self, method: str, path: str, described: dict[str, Any]) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            self.append(Operation(method, self.prefix + path, function, described))
            return function

        return add


async def json_body(request: Request, validate: Callable[[str], T]) -> T:
    return _valid("body", validate, await _text_of(request))


async def _text_of(request: Request) -> str:
    """The body, which is JSON whatever its `Content-Type` says."""
    try:
        body = await request.body()
        return body.decode(json.detect_encoding(body))
    except HTTPException as error:  # the guard's, for a body that grows too large
        raise InputError(error.detail, status=error.status_code) from None
    except ClientDisconnect:
        raise InputError("body: the connection closed before its end.") from None
    except UnicodeDecodeError:
        raise InputError("body: this is not valid UTF-8 text.") from None


def _valid(name: str, validate: Callable[[Any], T], given: Any) -> T:
    try:
        return validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(well_formed(f"{dotted(first['loc']) or name}: {first['msg']}")) from None


def _mark(parameter: inspect.Parameter, kind: type[T]) -> T | None:
    return next((each for each in get_args(parameter.annotation) if isinstance(each, kind)), None)


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)
