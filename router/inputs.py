"""Turns a step into what its agent receives, and into what a person is shown."""

from typing import Any, NamedTuple

from common import limits
from common.errors import InputError
from common.protocol import StepContext, flow_row
from common.text import as_text, parse_json
from router import shared_state
from router.catalog import Capability, Catalog, with_prompt
from router.scope import Scope
from router.state import Run
from router.step_state import StepState
from router.templates import Reference, may_refer, render, render_apart, split

_SHOWN_CHARS = 16_000


class Resolved(NamedTuple):
    capability: Capability
    template: Any
    shown: Any
    sent: Any  # differs from `shown` in fields that keep inserted text apart


def resolve(run: Run, state: StepState, catalog: Catalog) -> Resolved:
    step, scope = state.step, Scope(run, state)
    template = step.input if state.composed is None else state.composed
    literal = step.literal or state.composed is not None or not may_refer((template, step.prompt))
    shown = template if literal else render(template, scope)
    capability = catalog.select(step.agent, shown)
    if step.prompt is not None and state.composed is None:
        template = with_prompt(capability, step, template, step.prompt)
        shown = template if literal else render(template, scope)
    sent = shown = capability.coerce(shown)
    if not (literal and step is state.written and not state.parent and state.composed is None):
        capability.validate(shown)  # any other input was checked just as it is, when it joined the plan
    if capability.templates and not literal and isinstance(shown, dict):
        # A field that a result supplied whole is inserted text too.
        written = template if isinstance(template, dict) else {}
        sent = shown | {
            name: render_apart(as_text(written[name]), scope)
            if name in written
            else {"parts": ["", ""], "values": [shown[name]]}
            for name in capability.templates & shown.keys()
        }
    return Resolved(capability, template, shown, sent)


def message_row(run: Run, state: StepState, resolved: Resolved, attempt: int, preferences: list[str]) -> str:
    agent, spec = resolved.capability.agent, run.spec
    previous = aggregated = context = None
    if agent.uses_context:
        scope = Scope(run, state)
        previous = scope.previous() if agent.uses_previous else None
        if agent.aggregate:
            aggregated = {a.step.id: scope.seen(a) for a in scope.ancestors() if a.status != "skipped"}
        context = StepContext(
            workspace=spec.workspace,
            path=spec.path,
            author=state.step.author,
            query=spec.query or spec.request,
            brief=_brief(run, state) if agent.uses_model else "",
            preferences=preferences,
        )
    row = flow_row(
        workflow_id=run.id,
        node_id=agent.id,
        input=resolved.sent,
        prev_result=previous,
        aggregated=aggregated,
        step_id=state.step.id,
        attempt=attempt,
        context=context,
    )
    if size := limits.oversize(row):
        raise InputError(
            f"The input and upstream results have {size:,} bytes; the limit is {limits.MESSAGE_BYTES:,}. "
            "Pass a file instead."
        )
    return row


def _brief(run: Run, state: StepState) -> str:
    if not run.has_notes and not run.spec.inherited:
        return ""
    owner = state.parent if state.item and state.parent else state
    if owner is state or owner.brief is None:
        owner.brief = shared_state.brief(shared_state.merge(run, Scope(run, state).ancestors()))
    return owner.brief


def shortened(input: Any, row: str) -> Any:
    """An input for the journal, which already holds the long values that went into it."""
    if len(row) <= _SHOWN_CHARS:
        return input
    return (
        {name: _short(value) for name, value in input.items()} if isinstance(input, dict) else _short(input)
    )


def _short(value: Any) -> Any:
    more = len(text := as_text(value)) - _SHOWN_CHARS
    return value if more <= 0 else f"{text[:_SHOWN_CHARS]}… ({more:,} more characters)"


def items_of(run: Run, state: StepState) -> list[Any] | str:
    """A `for_each` step's items, or the glob that finds them."""
    from glob import escape

    source, scope = state.step.for_each, Scope(run, state)
    parts = split(source) if isinstance(source, str) else ()
    whole = parts[1] if len(parts) == 3 and parts[0] == parts[2] == "" else None
    if parts and not isinstance(whole, Reference):
        return "".join(escape(as_text(scope(p))) if isinstance(p, Reference) else p for p in parts)
    value = render(source, scope)
    if isinstance(value, str) and isinstance(whole, Reference):
        try:
            parsed = parse_json(value)
        except ValueError:
            parsed = None
        if isinstance(parsed, list):
            return parsed
        return value if whole.kind == "param" else [line for line in value.splitlines() if line.strip()]
    if value is not None and not isinstance(value, list):
        raise InputError(f"for_each needs a list, and got {as_text(value)[:120]}.")
    return value or []
