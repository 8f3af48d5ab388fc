"""What runs again along with a step."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.protocol import events as e
from switchboard.router.plan.templates import references
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState


def rerun(states: list[StepState], why: e.Reason) -> e.Reset:
    """Resets steps, and of their items only those that did not succeed."""
    items = [item for state in states for item in state.children if item.item and item.status != "succeeded"]
    return e.Reset(why, [state.step.id for state in dict.fromkeys((*states, *items))])


def with_undone(states: Iterable[StepState]) -> list[StepState]:
    """With what did not succeed in their sub-pipelines, and in the last turn of their `request`."""
    return [each for state in states for each in (state, *left_undone(state))]


def left_undone(state: StepState) -> Iterator[StepState]:
    for child in state.children:
        if child.status == "succeeded" or child.replaced_by:
            continue
        if child.item:
            yield from left_undone(child)
        elif child.caller:
            if not child.clears:
                yield from with_undone([child])
        elif state.step.request is not None and child.turn == len(state.conversation.turns) - 1:
            yield child


def with_items(states: Iterable[StepState]) -> list[StepState]:
    """For steps whose sub-pipeline was edited: each enters it again, to find out what that has changed."""
    return [each for state in states for each in (state, *(item for item in state.children if item.item))]


def descendants(states: Iterable[StepState]) -> list[StepState]:
    """The steps that used these steps' results."""
    found: dict[StepState, None] = {}
    todo = list(states)
    while todo:
        for dependent in todo.pop().dependents:
            if dependent not in found:
                found[dependent] = None
                todo.append(dependent)
    return [state for state in found if not state.replaced_by]


def needed_by(run: Run, states: list[StepState], among: Iterable[StepState]) -> list[StepState]:
    """Those of some steps that these come after, by `after` or by their turn."""
    outer = {each for state in states for each in state.lineage() if not each.item}
    before = run.ancestors_of(outer)
    turn = max((each.turn for each in outer if not each.parent), default=0)
    return [each for each in among if before.intersection(each.lineage()) or each.lineage()[-1].turn < turn]


def uses_params(value: Any, names: Container[str]) -> bool:
    if not names:
        return False
    if isinstance(value, dict):
        return any(uses_params(each, names) for each in value.values())
    with suppress(InputError):  # `compose` and `request` are free text
        return any(each.kind == "param" and each.name in names for each, _ in references(value))
    return False
