"""A run's model calls and their cost, for reading."""

from textwrap import indent
from typing import TYPE_CHECKING, Any

from switchboard.common.text import as_text
from switchboard.nodes.cli.display.output import put
from switchboard.nodes.dataflow.terminal import note

if TYPE_CHECKING:
    from switchboard.common.protocol.views import CallView, RunView

_SMALLEST = 0.0001


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    if 0 < cost < _SMALLEST:
        return f"<${_SMALLEST}"
    return f"${cost:,.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def spent(run: "RunView") -> str:
    if run["cost"] is not None:
        cost = dollars(run["cost"])
    elif known := run["usage"]["cost"]:
        cost = f"{dollars(known)} plus an unknown cost"
    else:
        cost = "cost unknown"
    return f"{run['tokens']:,} tokens, {cost}"


def put_calls(calls: list["CallView"]) -> None:
    """A message that an earlier call has shown is not shown again."""
    if not calls:
        return note("No model calls.")
    shown: dict[str, int] = {}  # the number of the call that first had each message
    for number, call in enumerate(calls, 1):
        put(_heading(number, call))
        for label, text in _turns(number, call, shown):
            put(f"  {label}:\n{indent(text, '    ')}" if text else f"  {label}")
        put("")


def _heading(number: int, call: "CallView") -> str:
    who = f"step {call['step']}" if call["step"] else "router"
    attempt = f", attempt {call['attempt']}" if (call["attempt"] or 1) > 1 else ""
    cached = f" ({call['cached_tokens']:,} cached)" if call["cached_tokens"] else ""
    tokens = f"{call['prompt_tokens']:,} tokens in{cached}, {call['completion_tokens']:,} out"
    cost = "cost unknown" if call["cost"] is None else dollars(call["cost"])
    facts = [call["model"], tokens, f"{call['seconds']:.2f} s", cost]
    if call.get("truncated"):
        facts.append("cut by a token limit")
    return f"Call {number} ({who}{attempt}, {call['phase']}): {', '.join(filter(None, facts))}"


def _turns(number: int, call: "CallView", shown: dict[str, int]) -> list[tuple[str, str]]:
    """Labels, each with its text."""
    turns: list[tuple[str, str]] = []
    repeated: list[int] = []

    def end_repeats() -> None:
        if repeated:
            count = "1 message" if len(repeated) == 1 else f"{len(repeated)} messages"
            turns.append((f"({count} as in call {max(repeated)})", ""))
            repeated.clear()

    for message in call["messages"]:
        if (first := shown.setdefault(as_text(message), number)) < number:
            repeated.append(first)
        else:
            end_repeats()
            turns.append((str(message.get("role")), _text(message.get("content"), message.get("tool_calls"))))
    end_repeats()
    if reply := _text(call["reply"], call["tool_calls"]):
        turns.append(("reply", reply))
    if call["error"]:
        turns.append(("error", call["error"]))
    return turns


def _text(content: Any, tool_calls: list[dict[str, Any]] | None) -> str:
    functions = [each.get("function", each) for each in tool_calls or []]
    called = [f"{each.get('name')}({as_text(each.get('arguments'))})" for each in functions]
    return "\n".join(filter(None, [as_text(content).rstrip(), *called]))
