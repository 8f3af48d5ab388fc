"""What a person sees of a step that waits."""

import json
import textwrap
from typing import TYPE_CHECKING, Any

from switchboard.common.errors import SwitchboardError
from switchboard.nodes.dataflow.api import Api, route

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView, StepView, WaitView


def waiting(run: "RunView") -> list[tuple["StepView", "WaitView"]]:
    return [(step, step["wait"]) for step in run["steps"] if step["wait"]]


def describe_wait(api: Api | None, run: "RunView", step: "StepView", wait: "WaitView") -> str:
    """The whole resolved input and, while a dataflow runs, what its agent says that it would change."""
    if wait["kind"] == "question":
        return f"{step['id']} asks: {wait['message']}"
    fields = step["input"] if isinstance(step["input"], dict) else {"input": step["input"]}
    lines = [f"{name}:{_field(value)}" for name, value in fields.items()]
    diff = _diff(api, run, step) if api else None
    if diff:
        lines += ["", diff.rstrip("\n")]
    head = f"{step['id']} waits for approval ({step['agent']}, {step['risk']}). {wait['message']}"
    return "\n".join([head, textwrap.indent("\n".join(lines), "    ")])


def _diff(api: Api, run: "RunView", step: "StepView") -> str | None:
    try:
        diff: str | None = api.get(route("runs", run["id"], "steps", step["id"], "diff"))["diff"]
    except SwitchboardError as error:  # the person can still reject the step, or judge by its input
        return f"The change cannot be shown: {error}"
    return diff


def _field(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "\n" + textwrap.indent(text, "  | ", lambda _: True) if "\n" in text else f" {text}"
