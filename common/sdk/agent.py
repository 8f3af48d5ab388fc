"""The Agent SDK: functions in, a descriptor and a dora node out."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, overload

from switchboard.common.errors import StepError, did_you_mean
from switchboard.common.protocol.messages import (
    RISKS,
    Action,
    Example,
    NodeDescriptor,
    Origin,
    Risk,
    Schema,
    Sends,
)
from switchboard.common.sdk import serving
from switchboard.common.sdk.handlers import Handler, Setup, add_preview, check_options, handler_for

F = TypeVar("F", bound=Callable[..., Any])


class Agent:
    """`options` are further fields of NodeDescriptor, such as `aggregate`, `timeout` or `uses_model`."""

    def __init__(self, id: str, description: str, concurrency: int = 1, **options: Any) -> None:
        check_options("Agent", options, NodeDescriptor.model_fields)
        self.info = NodeDescriptor(id=id, description=description, concurrency=concurrency, **options)
        self.handlers: dict[str, Handler] = {}
        self.listeners: dict[str, Callable[[list[Any]], None]] = {}  # for further inputs of the node
        self.setup: Setup | None = None  # as `serve` was given it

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
        atomic: bool = ...,
        result: Origin = ...,
        sends: Sends | dict[str, Any] = ...,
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
            for handler in handlers:
                add_preview(handler, function)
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
            "checks_files": True,
            "uses_context": any(
                handler.wants_context or handler.preview for handler in self.handlers.values()
            ),
        }
        return self.info.model_copy(update=derived)

    def written(self) -> tuple[Any, list[Path]]:
        """What defines the agent beside its code, as a JSON value, and the files that this came from."""
        return None, []

    def packages(self) -> set[str]:
        """Those that hold its code."""
        functions = (handler.function for handler in self.handlers.values() if handler.function)
        return {function.__module__.partition(".")[0] for function in functions}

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

    def serve(self, setup: Setup | None = None, check: Setup | None = None) -> None:
        """Runs as a dora node until the dataflow stops. While its file is only imported, it returns at once.

        `setup` runs once connected, and `check` every few seconds after it. While either raises, the
        agent is unavailable with that error, and `setup` is tried again.
        """
        self.setup = setup
        if serving.is_only_imported():
            return
        if take := serving.instead.get():
            return take(self)
        from switchboard.common.link import connect, run_node
        from switchboard.common.sdk.runtime import Runtime

        serving.has_begun = True
        run_node(Runtime(self, connect()).serve(setup, check))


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
