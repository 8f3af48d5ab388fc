"""The loop behind a request in words: once a turn's steps have ended, the model goes on, or the request ends.

A request is the run's own, or a step's (its `owner`), whose steps are then that step's children.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from switchboard.common.errors import InputError
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import Schema
from switchboard.common.protocol.plan import Turn
from switchboard.common.text import as_text, clip, one_line
from switchboard.common.values.validation import fitting_value
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import Conversation, StepState

_REPEATS = 3  # turns in a row that bring nothing new
_NAMED_STEPS = 12
_TIME = re.compile(r"(?<![0-9])(?:[0-9]+(?:\.[0-9]+)? ?(?:m?s|secs?|seconds)\b|[0-9]+:[0-9]{2}[0-9:.]*)")
_COMPARED_CHARS = 20_000


class Conclusion(NamedTuple):
    """How a request ends. One that fails keeps its answer too."""

    answer: object = None
    error: str = ""


class Request:
    def __init__(self, run: Run, owner: StepState | None = None) -> None:
        self.run = run
        self.owner = owner
        self.conversation: Conversation = owner.conversation if owner else run.conversation
        self.steps = owner.children if owner else run.plan

    @property
    def text(self) -> str:
        return as_text(self.owner.input["request"]) if self.owner else self.run.spec.query

    @property
    def schema(self) -> Schema | None:
        return self.owner.step.result_schema if self.owner else self.run.spec.result_schema

    @property
    def turns_left(self) -> int:
        """In which the model may write steps."""
        taken = len(self.conversation.turns) - self.conversation.turns_before
        return self.run.spec.max_turns - taken

    def of_turn(self, index: int) -> list[StepState]:
        return [state for state in self.steps if state.turn == index]

    def thinking(self) -> e.Thinking:
        step_id = self.owner.step.id if self.owner else None
        return e.Thinking("answer" if self.conversation.turns else "plan", step_id)

    def close_turn(self) -> Iterator[e.Event]:
        """Gives up the steps that waited for a failed one, and notes which failures have been made good."""
        for state in self.steps:
            if state.status == "pending":
                yield e.Skipped(state.step.id, message="A step that it waited for did not succeed.")
        if made_good := self._made_good():
            yield e.Reset("replan", [], replaced=dict(made_good))

    def after_steps(self, catalog: Catalog) -> Conclusion | None:
        """None if the model is to see the results."""
        turns = self.conversation.turns
        if not turns or (self.owner and len(turns) == self.conversation.turns_before):
            return None
        latest, standing = self.of_turn(len(turns) - 1), self.standing()
        is_settled = any(s.cause in ("declined", "unknown") or s.status == "cancelled" for s in latest)
        if standing and (is_settled or (self.run.spec.mode == "pipeline" and not self.owner)):
            return Conclusion(error=failure(standing))
        is_clear = turns[-1].met if turns[-1].met is not None else not standing
        if is_clear and latest and all(state.status == "succeeded" for state in latest):
            answered = None
            if turns[-1].finish and all(map(_went_as_foreseen, latest)):
                answered = self._answered(turns[-1].finish)
            elif not standing and not turns[-1].more and _is_answer(latest, catalog):
                answered = self._answered(latest[-1].result)
            if answered and not answered.error:
                return answered
        if standing and self.turns_left <= 0:
            return Conclusion(error=f"{failure(standing)}\n{self._out_of_turns()}")
        if self.repeats()[-1] >= _REPEATS:
            return Conclusion(error=f"The model kept repeating the same steps. {self.done()}")
        return None

    def after_reply(self, turn: Turn) -> Conclusion | None:
        """None if the model wrote steps, which now run."""
        if turn.goes_on:
            return Conclusion(error=self._out_of_turns()) if self.turns_left < 0 else None
        if turn.problem:
            return Conclusion(turn.answer, f"{turn.problem}\n{self.done()}" if self.steps else turn.problem)
        if turn.met is False:
            return Conclusion(turn.answer, f"The model says that the request is not met. {self.done()}")
        if (standing := self.standing()) and not turn.met:
            return Conclusion(turn.answer, failure(standing))
        return self._answered(turn.answer)

    def standing(self, after_turn: int | None = None) -> list[StepState]:
        """The failures that no later step had made good. A person's "no" with a reason is an instruction."""
        last = len(self.conversation.turns) if after_turn is None else after_turn

        def stands(state: StepState) -> bool:
            successor = self.run.steps.get(state.replaced_by or "")
            return successor is None or successor.turn > last

        failed = (s for s in self.steps if s.status in ("failed", "cancelled") and s.turn <= last)
        return [state for state in failed if state.cause != "rejected" and stands(state)]

    def repeats(self) -> list[int]:
        """For each turn, how many in a row up to it did what an earlier one did, with the same outcome."""
        seen: set[str] = set()
        counts = [0]
        for index, turn in enumerate(self.conversation.turns):
            signature = as_text([turn.reads, *map(_signature, self.of_turn(index))])
            counts.append(counts[-1] + 1 if signature in seen else 0)
            seen.add(signature)
        return counts[1:]

    def done(self) -> str:
        """What a request that gives up has done by then."""
        changes = [_change(state) for state in _with_effects(self.steps)]
        if not changes:
            return "No step changed anything."
        more = f"; and {len(changes) - _NAMED_STEPS} more" if changes[_NAMED_STEPS:] else ""
        return f"Done by then: {'; '.join(changes[:_NAMED_STEPS])}{more}."

    def _answered(self, answer: object) -> Conclusion:
        if self.schema is None:
            return Conclusion(answer)
        try:
            value = fitting_value(answer, self.schema)
        except ValueError as error:
            return Conclusion(answer, f"The answer does not fit its schema: {error}")
        return Conclusion(answer if self.owner else value)  # a step's result is parsed as the step ends

    def _out_of_turns(self) -> str:
        return f"Stopped at max_rounds ({self.run.spec.max_turns}), the limit of turns. {self.done()}"

    def _made_good(self) -> dict[str, str]:
        """Each failure with the later success that did the same, or was written in its place."""
        found: dict[str, str] = {}
        failed = [state for state in self.steps if state.status == "failed" and not state.replaced_by]
        for state in reversed(failed):  # a stand-in may have failed in its turn, and have been replaced
            for later in self.steps:
                is_instead = later.step.replaces == state.step.id or _deed(later) == _deed(state)
                if later.index > state.index and is_instead:
                    success = later.step.id if later.status == "succeeded" else found.get(later.step.id)
                    if success := success or later.replaced_by:
                        found.setdefault(state.step.id, success)
        return found


def failure(failed: list[StepState]) -> str:
    others = f"\nAlso failed: {clip(', '.join(s.step.id for s in failed[1:]), 300)}." if failed[1:] else ""
    return f"Step '{failed[0].step.id}' failed: {clip(failed[0].error or '', 4000).rstrip()}{others}"


def _went_as_foreseen(state: StepState) -> bool:
    """The model could not know a person's answer or edit, what a helper did, or that there was no item."""
    step = state.step
    if step.question is not None or step.request is not None or step.input != state.written.input:
        return False
    return step.for_each is None or (bool(state.children) and all(map(_went_as_foreseen, state.children)))


def _with_effects(steps: list[StepState]) -> Iterator[StepState]:
    """Items and a helper's steps stand for themselves."""
    for state in steps:
        if state.has_effects and state.risk != "read" and state.step.agent and state.step.for_each is None:
            yield state
        yield from _with_effects(state.children)


def _change(state: StepState) -> str:
    outcome = "" if state.status == "succeeded" else f" ({state.status})"
    return f"{state.step.id} {one_line(state.input or state.step.input, 80)}{outcome}"


def _deed(state: StepState) -> tuple[object, ...]:
    step = state.step
    return step.agent, step.input if state.input is None else state.input, step.for_each, step.question


def _signature(state: StepState) -> list[object]:
    """The times that a program prints differ from one run of it to the next."""
    outcome = as_text([state.error, state.result])[:_COMPARED_CHARS]
    return [_deed(state), state.status, _TIME.sub("", outcome)]


def _is_answer(turn: list[StepState], catalog: Catalog) -> bool:
    """Whether a turn's last step wrote prose that drew on all its other steps."""
    *others, last = turn
    needed = {id for state in turn for id in state.step.after}
    if not isinstance(last.result, str) or any(state.step.id not in needed for state in others):
        return False
    with suppress(InputError):
        return catalog.select(last.step.agent, last.step.input).action.answers
    return False
