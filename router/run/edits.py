"""A person's edit of a step's input. They edit it as resolved, and what they write is literal text."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from pydantic_core import to_json

from switchboard.common.errors import InputError
from switchboard.common.protocol.messages import Author
from switchboard.common.protocol.plan import Step
from switchboard.common.secrets.markers import MARKER, map_texts, marker, redact_value
from switchboard.common.text import as_text, one_line
from switchboard.router.plan.catalog import Catalog
from switchboard.router.plan.templates import references
from switchboard.router.run import inputs
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

_WORD = re.compile(r"[\w./:@%+,-]*")  # means the same as data and as code, in any quotes
_OPTION = re.compile(r"-+[^0-9-]")


def edited(run: Run, state: StepState, input: dict[str, Any] | None, catalog: Catalog) -> StepState | None:
    """The step with a person's input in place of its own, if that input resolves. None if it is the same."""
    if input is None:
        return None
    if state.wait is None or state.wait.template is None:
        raise InputError(f"Step '{state.step.id}' has no input that can still be changed.", status=409)
    input = _with_secrets_of(state.input, input)
    if to_json(input) == to_json(state.input):  # as JSON, since Python takes 1 and true for equal
        return None
    _check_references(state.wait.template, state.input, input)
    _check_inserted_text(inputs.resolve(run, state, catalog), input)
    return _with_input(run, state, input, catalog)


def for_rerun(run: Run, state: StepState, input: dict[str, Any], author: Author, catalog: Catalog) -> Step:
    """A step that has ended, with another input. A model's markers stay markers."""
    if not state.step.agent or state.step.for_each is not None:
        instead = f" Name a step in it, such as {state.children[0].step.id}." if state.children else ""
        raise InputError(f"Step '{state.step.id}' has no input of its own to replace.{instead}", status=409)
    before = None
    with suppress(InputError):  # that may be why it failed
        before = inputs.resolve(run, state, catalog)
    if before:
        _check_whole(before.shown, input)
        input = _with_secrets_of(before.shown, input) if author == "person" else input
        _check_references(before.template, before.shown, input)
        _check_inserted_text(before, input)
    return _with_input(run, state, input, catalog).step


def _with_input(run: Run, state: StepState, input: dict[str, Any], catalog: Catalog) -> StepState:
    step = state.step.model_copy(update={"input": input, "prompt": None, "compose": None, "literal": True})
    result = replace(state, step=step, composed=None)
    inputs.resolve(run, result, catalog)
    return result


def _with_secrets_of(before: Any, input: dict[str, Any]) -> dict[str, Any]:
    fields = before if isinstance(before, dict) else {}
    return {name: _with_secrets(value, fields.get(name)) for name, value in input.items()}


def _with_secrets(value: Any, before: Any) -> Any:
    """The person saw markers in place of a field's secrets. Each that stays in it is that secret again."""
    secrets: defaultdict[str, set[str]] = defaultdict(set)

    def note(label: str, text: str) -> str:
        secrets[marker(label)].add(text)
        return marker(label)

    redact_value(before, mark=note)
    written = set(MARKER.findall(as_text(before)))
    certain = {
        each: texts.pop() for each, texts in secrets.items() if len(texts) == 1 and each not in written
    }
    return map_texts(value, lambda text: MARKER.sub(lambda found: certain.get(found[0], found[0]), text))


def _check_whole(before: Any, input: dict[str, Any]) -> None:
    """An edit may be made from the input as it is shown, where a long field is cut."""
    for name, value in before.items() if isinstance(before, dict) else ():
        if (note := inputs.note_on_cut(value)) and f"…{note}" in as_text(input.get(name)):
            raise InputError(f"`{name}` is cut, as it was for showing. Give its whole value.")


def _check_references(template: Any, resolved: Any, input: dict[str, Any]) -> None:
    """A person may copy from the file, or from a wait that version 0.1 stored with references unfilled."""
    if template == resolved:
        return
    for reference, _ in references(template):
        if reference.text in as_text(input):
            raise InputError(f"An edit is literal, so {reference.text} would stay as it is. Write its value.")


def _check_inserted_text(resolved: inputs.Resolved, input: dict[str, Any]) -> None:
    """What a reference inserted into a command was data. In an edit it is part of the command."""
    for name in resolved.capability.templates & input.keys():
        apart = resolved.sent.get(name) if isinstance(resolved.sent, dict) else None
        if not isinstance(apart, dict):
            continue
        text = as_text(input[name])
        for value, is_chosen in zip_longest(apart["values"], apart.get("chosen", [])):
            if any(piece in text for piece in _unplain_pieces(value, bool(is_chosen))):
                raise InputError(
                    f"`{name}` still holds inserted text, or a part of it, which an edit would turn into "
                    f"code: {one_line(value, 80)}. Take it out, or pass it in another field, such as `env`."
                )


def _unplain_pieces(value: str, is_chosen: bool) -> set[str]:
    """The rest of a value is still inserted text when the person has changed one of its lines or words."""
    pieces = {value, *map(str.strip, value.splitlines()), *value.split()}
    unplain = {piece for piece in pieces if not _WORD.fullmatch(piece)}
    if _OPTION.match(value) and not is_chosen:
        unplain.add(value.strip())
    return unplain
