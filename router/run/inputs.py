"""Turns a step into what its agent receives, and into what a person is shown."""

from contextlib import suppress
from typing import Any, NamedTuple

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.protocol.messages import NodeDescriptor, StepContext, control_row, flow_row
from switchboard.common.secrets.markers import check_not_lost
from switchboard.common.text import as_text, clip, parse_json
from switchboard.common.values.origins import origin_of
from switchboard.common.values.scalars import read_json
from switchboard.common.values.validation import unfenced
from switchboard.router.plan.catalog import Capability, Catalog, with_prompt
from switchboard.router.plan.templates import (
    may_refer,
    render,
    render_apart,
    render_glob,
    whole_reference,
)
from switchboard.router.run import shared_state, wholeness
from switchboard.router.run.ports import Ports
from switchboard.router.run.scope import Scope
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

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
    if not literal:
        wholeness.check_input(template, scope, capability)
    if capability.risk != "read":
        wholeness.check_markers(shown, template, scope, capability, catalog)
    if (fitted := capability.coerce(shown)) is not shown:
        wholeness.check_files(shown, fitted, capability)
    sent = shown = fitted
    if not (literal and step is state.written and not state.parent and state.composed is None):
        capability.validate(shown)  # any other input was checked just as it is, when it joined the plan
    if capability.templates and not literal and isinstance(shown, dict):
        # A field that a result supplied whole is inserted text too.
        written = template if isinstance(template, dict) else {}
        sent = shown | {
            name: render_apart(as_text(written[name]), scope, scope.is_chosen)
            if name in written
            else {"parts": ["", ""], "values": [shown[name]]}
            for name in capability.templates & shown.keys()
        }
    return Resolved(capability, template, shown, sent)


def check_before_composing(run: Run, state: StepState, catalog: Catalog) -> None:
    """The references in a composed input are filled as in any other."""
    step = state.step
    if not step.literal:
        wholeness.check_input(step.input, Scope(run, state), catalog.select(step.agent, step.input))


def request_of(run: Run, state: StepState) -> str:
    step = state.step
    text = as_text(step.request if step.literal else render(step.request, Scope(run, state)))
    if step.result_schema is None:
        return text
    return f"{text}\n\nThe final answer must be JSON only, under this schema: {as_text(step.result_schema)}"


def params_of(run: Run, state: StepState) -> dict[str, Any]:
    """What a step passes to its sub-pipeline."""
    written, scope = state.step.params or {}, Scope(run, state)
    if state.step.literal:
        return written
    wholeness.check_params(written, scope)
    return {name: render(value, scope) for name, value in written.items()}


def message_row(run: Run, state: StepState, resolved: Resolved, attempt: int, copy: int, ports: Ports) -> str:
    agent = resolved.capability.agent
    told = beside_input(run, state, agent, ports)
    if state.step.is_incremental:
        told["tracked"] = ports.tracked(run, state, resolved.sent, told)
    if copy:  # its changes are approved once they are known
        told.setdefault("context", StepContext()).on_copy = copy
    elif state.approved_state is not None:
        told.setdefault("context", StepContext()).approved = state.approved_state
    if (copy or resolved.capability.action.atomic) and state.lost_in_a_row:
        told.setdefault("context", StepContext()).resumes = attempt - state.lost_in_a_row
    row = (control_row if agent.control else flow_row)(
        workflow_id=run.id,
        node_id=agent.id,
        input=resolved.sent,
        step_id=state.step.id,
        attempt=attempt,
        **told,
    )
    if not agent.uses_model:
        check_not_lost(row)
    if size := limits.oversize(row):
        raise InputError(
            f"The input and upstream results have {size:,} bytes; the limit is {limits.MESSAGE_BYTES:,}. "
            "Pass a file instead."
        )
    return row


def beside_input(run: Run, state: StepState, agent: NodeDescriptor, ports: Ports) -> dict[str, Any]:
    if agent.uses_context:
        return surroundings(run, state, agent, ports)
    if not state.step.is_incremental:
        return {}
    step = state.step
    return {
        "context": StepContext(
            workspace=ports.workspace(run), author=step.author, result_schema=step.result_schema
        )
    }


def surroundings(run: Run, state: StepState, agent: NodeDescriptor, ports: Ports) -> dict[str, Any]:
    """The fields of a step's message beside its input."""
    scope, spec = Scope(run, state), run.spec
    fields: dict[str, Any] = {}
    sources: dict[str, list[StepState]] = {}
    if agent.uses_previous:
        fields["prev_result"] = scope.previous()
        sources["prev_result"] = [] if state.item else scope.dependencies()[-1:]
    if agent.aggregate:
        sources["aggregated"] = [each for each in scope.ancestors() if each.status != "skipped"]
        view = scope.told if agent.uses_model else scope.seen
        fields["aggregated"] = {scope.name_of(each): view(each) for each in sources["aggregated"]}
    withheld = {}
    for name, states in sources.items():
        if not agent.uses_model and (why := wholeness.why_withheld(states)):
            if not agent.control:  # a plain agent cannot say whether it would have used it
                raise InputError(why)
            fields[name], withheld[name] = None, why
    fields["context"] = StepContext(
        workspace=ports.workspace(run),
        path=spec.path,
        umask=spec.umask,
        attachments=spec.all_attachments,
        environment=ports.environment(run) if agent.uses_environment and spec.has_environment else None,
        withheld=withheld,
        origins=_origins(sources.get("aggregated", []), scope),
        author=state.step.author,
        on_copy=state.current_copy,
        query=_users_words(run, state),
        brief=_brief(run, state) if agent.uses_model else "",
        preferences=ports.preferences(agent.id, with_planners=bool(spec.query) and agent.uses_model),
        result_schema=state.step.result_schema,
        model=as_text(render(state.step.model, scope)),
    )
    return fields


def _origins(states: list[StepState], scope: Scope) -> dict[str, str]:
    return {
        scope.name_of(each): name
        for each in states
        if each.risk == "read" and (name := origin_of(each.input))
    }


def _users_words(run: Run, state: StepState) -> str:
    """For a step that serves another's `request`, those of that request."""
    owner = (state.parent if state.item and state.parent else state).owner
    if owner:
        return as_text(owner.input["request"])
    caller = Scope(run, state).caller
    return caller.frame.request if caller else run.spec.query or run.spec.request


def _brief(run: Run, state: StepState) -> str:
    known = [f"{title}:\n{text}" for title, text in run.spec.background().items() if text]
    return "\n\n".join(filter(None, [*known, _shared_notes(run, state)]))


def _shared_notes(run: Run, state: StepState) -> str:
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
    note = note_on_cut(value)
    return f"{clip(as_text(value), _SHOWN_CHARS + 1)}{note}" if note else value


def note_on_cut(value: Any) -> str:
    """What ends a field of an input that is too long to be shown whole."""
    more = len(as_text(value)) - _SHOWN_CHARS
    return f" ({more:,} more characters)" if more > 1 else ""


def items_of(run: Run, state: StepState) -> list[Any] | str:
    """A `for_each` step's items, or the glob that finds them."""
    return _items(state.step.for_each, Scope(run, state))


def _items(source: Any, scope: Scope) -> list[Any] | str:
    whole = whole_reference(source) if isinstance(source, str) else None
    if whole and whole.kind == "param" and not whole.path and (outer := scope.outer()):
        passed = scope.passed(whole.name)
        if isinstance(passed, str) and isinstance(scope(whole), str) and not scope.is_written(whole):
            return _items(passed, outer)  # what was inserted there is no pattern here either
    for text in source if isinstance(source, list) else [source]:
        if isinstance(text, str):
            wholeness.check_text(text, scope, may_be_absent=whole is not None)
    if isinstance(source, str) and whole is None:
        return render_glob(source, scope)
    value = render(source, scope)
    if isinstance(value, str) and whole:
        with suppress(ValueError):
            if isinstance(items := parse_json(unfenced(value)), list):
                spelled = zip(items, read_json(unfenced(value)), strict=True)
                return [spelling if isinstance(item, float) else item for item, spelling in spelled]
        if scope.is_written(whole):
            return value
        return [line.removesuffix("\r") for line in value.split("\n") if line.strip()]
    if value is not None and not isinstance(value, list):
        raise InputError(f"for_each needs a list, and got {as_text(value)[:120]}.")
    return value or []
