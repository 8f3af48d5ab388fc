"""What a person sees of a step that waits."""

import json
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from switchboard.common.errors import SwitchboardError
from switchboard.nodes.dataflow.api import Api, route

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView, StepView, WaitView

_INDENT = "    "


def waiting(run: "RunView") -> list[tuple["StepView", "WaitView"]]:
    return [(step, step["wait"]) for step in run["steps"] if step["wait"]]


class Change(NamedTuple):
    diff: str | None = None
    version: str | None = None  # for the approval to name


def change_of(api: Api | None, run: "RunView", step: "StepView", wait: "WaitView") -> Change:
    """While a dataflow runs, what the step's agent says that it would change."""
    if api is None or wait["kind"] == "question":
        return Change()
    try:
        return Change(**api.get(route("runs", run["id"], "steps", step["id"], "diff")))
    except SwitchboardError as error:  # the person can still reject the step, or judge by its input
        return Change(f"The change cannot be shown: {error}")


def describe_change(step: "StepView", wait: "WaitView", change: Change) -> str:
    """The whole resolved input, and the diff."""
    if wait["kind"] == "question":
        return f"{step['id']} asks: {wait['message']}"
    head = f"{step['id']} waits for approval ({step['agent']}, {step['risk']}). {wait['message']}"
    lines = [head, describe_input(step["input"])]
    if change.diff:
        lines += ["", _indented(change.diff.rstrip("\n"), _INDENT)]
    return "\n".join(lines)


def describe_input(input: Any) -> str:
    fields = input if isinstance(input, dict) else {"input": input}
    return _indented("\n".join(f"{name}:{_field(value)}" for name, value in fields.items()), _INDENT)


def _field(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "\n" + _indented(text, "  | ") if "\n" in text else f" {text}"


def _indented(text: str, prefix: str) -> str:
    """`textwrap` would also put the prefix after a carriage return or a form feed, within a line."""
    return re.sub(r"(?m)^(?!\Z)", prefix, text)
