"""What a person sees of a step that waits."""

import json
import textwrap
from typing import TYPE_CHECKING, Any, NamedTuple

from switchboard.common.errors import SwitchboardError
from switchboard.nodes.dataflow.api import Api, route

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView, StepView, WaitView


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


def describe_wait(api: Api | None, run: "RunView", step: "StepView", wait: "WaitView") -> str:
    return describe_change(step, wait, change_of(api, run, step, wait))


def describe_change(step: "StepView", wait: "WaitView", change: Change) -> str:
    """The whole resolved input, and the diff."""
    if wait["kind"] == "question":
        return f"{step['id']} asks: {wait['message']}"
    fields = step["input"] if isinstance(step["input"], dict) else {"input": step["input"]}
    lines = [f"{name}:{_field(value)}" for name, value in fields.items()]
    if change.diff:
        lines += ["", change.diff.rstrip("\n")]
    head = f"{step['id']} waits for approval ({step['agent'] or 'router'}, {step['risk']}). {wait['message']}"
    return "\n".join([head, textwrap.indent("\n".join(lines), "    ")])


def _field(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "\n" + textwrap.indent(text, "  | ", lambda _: True) if "\n" in text else f" {text}"
