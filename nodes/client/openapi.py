"""The OpenAPI description of the operations."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import FastAPI, Header

from switchboard.nodes.client.operations import Input, Operation
from switchboard.nodes.client.routes import Problem

_REFUSALS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem}, "5XX": {"model": Problem}}


def describe(operations: Iterable[Operation]) -> dict[str, Any]:
    app = FastAPI(title="Switchboard", version=version("dora-switchboard"), responses=_REFUSALS)
    for each in operations:
        app.add_api_route(each.route.path, _stand_in(each), methods=[each.method], **each.described)
    with warnings.catch_warnings(action="ignore"):  # about FastAPI's own alias, for a model not yet built
        spec = app.openapi()
    spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{"token": []}]  # the guard checks it, before any route
    for operation in (operation for path in spec["paths"].values() for operation in path.values()):
        if stream := operation["responses"]["200"].get("content", {}).get("text/event-stream"):
            stream["schema"].pop("type", None)  # FastAPI calls it a string, beside the event's schema
    return spec


def _stand_in(operation: Operation) -> Callable[..., None]:
    """A function with the operation's signature, as FastAPI spells it."""

    def function() -> None: ...

    parameters = [_parameter(each) for each in operation.call.inputs()]
    signature = inspect.Signature(parameters, return_annotation=operation.answer_type)
    vars(function)["__signature__"] = signature
    function.__name__, function.__doc__ = operation.function.__name__, operation.function.__doc__
    return function


def _parameter(input: Input) -> inspect.Parameter:
    annotation: Any = input.parameter.annotation
    if input.place == "header":
        annotation = Annotated[annotation, Header(alias=input.name)]
    return input.parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY, annotation=annotation)
