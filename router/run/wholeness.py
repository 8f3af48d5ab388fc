"""A value reaches a step whole and unchanged, or that step fails.

Text for a person or a model is only shown, so it may be missing, cut or redacted. All else is data.
"""

from collections.abc import Iterator
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.protocol.messages import Inexact
from switchboard.common.secrets.markers import MARKER, MARKER_START
from switchboard.common.text import as_text
from switchboard.common.values.references import HASH, is_reference, references_in
from switchboard.router.plan import conditions
from switchboard.router.plan.catalog import Capability, Catalog
from switchboard.router.plan.templates import Reference, references, split, tail_size, whole_reference
from switchboard.router.run.scope import Scope
from switchboard.router.run.step_state import StepState

_STREAMS = {"output": "stdout", "error": "stderr"}
_USE_A_FILE = "Have the command write it to a file, and pass the file's name."


def check_input(template: Any, scope: Scope, capability: Capability) -> None:
    """Refuses a reference that has no value to give, or only part of one."""
    # Null is an honest answer to an action that touches nothing.
    harmless = capability.risk == "read" and not capability.agent.uses_workspace
    for name, value in _data_fields(template, capability).items():
        wants_text = capability.fields.get(name, {}).get("type") == "string"
        for text in _texts(value):
            is_alone = whole_reference(text) is not None
            check_text(text, scope, is_alone and not wants_text, is_alone and harmless)
            if not is_alone or name in capability.templates:
                _check_inserted(text, scope, takes_paths=name in capability.templates)


def check_files(given: Any, fitted: Any, capability: Capability) -> None:
    """Refuses a file where a schema wants text, which would get the reference in place of the content."""
    kept = _data_fields(fitted, capability)
    for name, value in _data_fields(given, capability).items():
        if name not in capability.templates:
            still_files = _files_in(kept.get(name))
            if lost := [each for each in _files_in(value) if each not in still_files]:
                raise _not_text(f"input.{name}" if name else "The input", lost[0])


def _check_inserted(text: str, scope: Scope, takes_paths: bool) -> None:
    for reference in split(text):
        if isinstance(reference, Reference) and reference.kind != "prompt":
            value = scope(reference)
            if not (takes_paths and is_reference(value)) and (files := _files_in(value)):
                raise _not_text(reference.text, files[0])


def _files_in(value: Any) -> list[dict[str, Any]]:
    may_hold_one = isinstance(value, dict | list) and HASH in as_text(value)
    return references_in(value, in_text=False) if may_hold_one else []


def _not_text(what: str, file: dict[str, Any]) -> InputError:
    return InputError(
        f"{what} holds the file {file['name']}, where only text can stand. Give the file alone "
        "to an input that takes one, or pick a text, such as its `.name`."
    )


def check_params(params: dict[str, Any], scope: Scope) -> None:
    """A part of a parameter may be null, but not the whole."""
    for value in params.values():
        for text in _texts(value):
            check_text(text, scope, may_be_null=text is not value and whole_reference(text) is not None)


def check_text(text: str, scope: Scope, may_be_null: bool = False, may_be_absent: bool = False) -> None:
    parts = split(text)
    for index, reference in enumerate(parts):
        if not isinstance(reference, Reference):
            continue
        if reference.kind == "prompt" and scope.prompt and reference.text not in scope.prompt:
            check_text(scope.prompt, scope, may_be_null, may_be_absent)
        if flaw := flaw_of(reference, scope):
            raise _not_whole(reference.text, flaw)
        if reference.default is not None or may_be_absent:
            continue
        if why := scope.why_absent(reference):
            raise _no_value(reference, why)
        value = scope(reference)
        if value is None and not may_be_null:
            raise _no_value(reference, "it is null")
        is_meant = reference.kind == "param" and scope.is_own_default(reference.name)
        if value == "" and not is_meant and _is_in_path(parts[index - 1], parts[index + 1]):
            raise _no_value(reference, "it is empty, so the path around it would name something else")


def holds(condition: str, scope: Scope) -> bool:
    """A condition can test a text whose odd bytes were replaced, but not one that was cut."""

    def lookup(reference: Reference) -> Any:
        flaw = flaw_of(reference, scope)
        if flaw and flaw.is_cut:
            raise _not_whole(reference.text, flaw)
        return scope(reference)

    return conditions.holds(condition, lookup)


def flaw_of(reference: Reference, scope: Scope) -> Inexact | None:
    if reference.kind != "step":
        return None
    state = scope.source(reference)
    field, *path = reference.path
    if field == "result":
        return flaw_in(state, path)
    flaw = flaw_in(state, [_STREAMS[field]]) if field in _STREAMS else None
    size = tail_size(path)
    return None if flaw and size is not None and size <= flaw.intact_tail else flaw


def flaw_in(state: StepState, path: list[str]) -> Inexact | None:
    """Of a step's result, or of the part of it at `path`."""
    if state.step.for_each is None:
        if path and isinstance(state.result, dict):
            return state.inexact.get(path[0])
        return next(iter(state.inexact.values()), None)
    if path and path[0].lstrip("-").isdecimal():
        items, path = state.children[int(path[0]) :][:1], path[1:]
    else:
        items = state.children
    flaw = next(filter(None, (flaw_in(item, path) for item in items if item.inexact)), None)
    return flaw and Inexact(why=flaw.why, is_cut=flaw.is_cut)


def answer_flaw(template: str, scope: Scope) -> Inexact | None:
    """The run's work is done whatever its answer holds, so this is left for the answer's reader."""
    if not any(state.inexact for state in scope.run.steps.values()):
        return None
    for reference, _ in references(template):
        if reference.kind == "step" and reference.path == ("result",):
            reference = reference._replace(path=("output",))  # what a command printed is its answer
        if flaw := flaw_of(reference, scope):
            is_all_of_it = whole_reference(template) and reference.path in (("output",), ("result", "stdout"))
            return flaw if is_all_of_it else Inexact(why=flaw.why)
    return None


def flaws_of_answer(template: str, answer: Any, scope: Scope) -> dict[str, Inexact]:
    """A sub-pipeline's answer is a result, which is no more whole than what went into it."""
    whole = whole_reference(template)
    is_a_result = whole and whole.kind == "step" and whole.path == ("result",)
    if whole and is_a_result and (source := scope.source(whole)).step.for_each is None:
        return source.inexact
    flaws = [flaw for reference, _ in references(template) if (flaw := flaw_of(reference, scope))]
    if not flaws:
        return {}
    is_printed = whole and whole.path in (("output",), ("result", "stdout"))
    flaw = flaws[0] if is_printed else Inexact(why=flaws[0].why, is_cut=any(each.is_cut for each in flaws))
    return dict.fromkeys(answer if isinstance(answer, dict) else ["result"], flaw)


def why_withheld(states: list[StepState]) -> str:
    """Why these steps' results cannot be handed over as they are, if they cannot."""
    for state in states:
        if flaw := flaw_in(state, []):
            return str(_not_whole(f"The result of step {state.step.id}", flaw))
    return ""


def check_markers(input: Any, template: Any, scope: Scope, capability: Capability, catalog: Catalog) -> None:
    """A marker that was copied from a display would stand in a file or a command in place of its value."""
    texts = (text for text in _texts(_data_fields(input, capability)) if MARKER_START in text)
    if not (markers := {found for text in texts for found in MARKER.findall(text)}):
        return
    ancestors, written, items = scope.ancestors(), [template, scope.prompt, scope.run.spec.params], []
    inner = scope
    while inner.caller and (outer := inner.outer()):
        ancestors += outer.ancestors()
        written += [inner.caller.step.params, scope.run.pipeline_of(inner.caller).params]
        items.append(outer.previous())
        inner = outer
    worded = [state.result for state in ancestors if _is_worded(state, catalog)]
    copied = as_text([written, worded])
    data = as_text([scope.previous(), items, *(state.result for state in ancestors)])
    if found := sorted(each for each in markers if each in copied or each not in data):
        raise InputError(
            f"The input holds {found[0]}, which stands for a hidden value and is never filled in. "
            "Leave that text alone, as an `edit` of other lines does, or have a person write the value."
        )


def _is_in_path(before: object, after: object) -> bool:
    """Whether a reference is a whole name beside a slash, as in `out/{{x}}` or `{{x}}/bin`."""
    left, right = (str(side).replace('"', "").replace("'", "") for side in (before, after))
    is_whole_name = left[-1:] in ("", " ", "/") and right[:1] in ("", " ", "\n", ";", "/", "*")
    return is_whole_name and "/" in (left[-1:], right[:1])


def _is_worded(state: StepState, catalog: Catalog) -> bool:
    """Whether a model or a person wrote the step's result."""
    if state.step.pipeline is not None:
        return any(_is_worded(child, catalog) for child in state.children)
    agent = catalog.agents.get(state.step.agent)
    return agent is None or agent.uses_model or any(each.usage for each in (state, *state.children))


def _data_fields(input: Any, capability: Capability) -> dict[str, Any]:
    agent = capability.agent
    is_shown = agent.displays or agent.uses_model or capability.action.answers
    if not isinstance(input, dict):
        return {} if is_shown else {"": input}
    return {
        name: value for name, value in input.items() if not (is_shown and name == capability.prompt_field)
    }


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _not_whole(what: str, flaw: Inexact) -> InputError:
    return InputError(f"{what} cannot be passed on: {flaw.why}. {_USE_A_FILE}")


def _no_value(reference: Reference, why: str) -> InputError:
    example = f"{reference.text[:-2].rstrip()} | default: TEXT}}}}"
    return InputError(f"{reference.text} has no value: {why}. Give it one, as in {example}, or use `when`.")
