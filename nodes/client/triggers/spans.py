"""When a run's steps could change files. A file's time is all that ties it to one of them."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from switchboard.common.protocol.messages import Risk
from switchboard.router.journal.reader import History
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

FILE_CLOCK_SECONDS = 0.05  # a file's time lags the clock


class Span(NamedTuple):
    """One attempt at a step."""

    run: Run
    state: StepState
    input: Any  # the state has only the last attempt's
    risk: Risk
    began: float
    ended: float = math.inf

    def meets(self, start: float, end: float) -> bool:
        """Whether it could have changed a file whose time lies between these."""
        return self.began <= end + FILE_CLOCK_SECONDS and self.ended >= start


def changing_spans(history: History, start: float, end: float, title: str = "") -> Iterator[Span]:
    """Those that meet two file times: of all runs, or of one pipeline's."""
    for id in history.open_between(start, end + FILE_CLOCK_SECONDS, title):
        yield from (span for span in spans_of(history, id) if span.meets(start, end))


def spans_of(history: History, id: str) -> Iterator[Span]:
    """From the events, since a step's state keeps only its last attempt."""
    run = Run(id)
    begun: dict[str, Span] = {}
    for event in history.events(id):
        run.apply(event)
        for step in [step for step, span in begun.items() if not _may_be_at_work(span)]:
            yield begun.pop(step)._replace(ended=event.time)
        state = run.running.get(event.step_id or "")
        if state and _can_change_files(state):
            begun.setdefault(state.step.id, Span(run, state, state.input, state.risk, event.time))
    for span in begun.values():
        yield span._replace(ended=run.ended or math.inf)


def _can_change_files(state: StepState) -> bool:
    """Children do their parent's work, and may wait long for approval."""
    return state.risk != "read" and not state.step.works_through_children


def _may_be_at_work(span: Span) -> bool:
    """An agent that comes back finishes a change that a crash cut short, before its step is sent again."""
    state = span.state
    return state.step.id in span.run.running or (state.status == "pending" and state.resets[-1:] == ("lost",))
