"""A fork is a new run that begins with another's history, up to and with a retry that only the fork sees."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from switchboard.common.errors import InputError
from switchboard.common.protocol import events as e
from switchboard.common.protocol.commands import Retry
from switchboard.common.protocol.messages import WorkflowLog, log_row
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run import retry
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

# What was shown and what was spent stay with the first run.
_LEFT_BEHIND = (e.Progressed, e.Logged, e.Drafted, e.Shown, e.Called)


class Fork(NamedTuple):
    spec: RunSpec
    history: list[WorkflowLog]


def history_of(logs: list[WorkflowLog]) -> list[WorkflowLog]:
    """The events that a run's state follows from. Those of a fork's own origin are among them."""
    history: list[WorkflowLog] = []
    for log in logs:
        event = e.event_of(log)
        if isinstance(event, e.Forked):
            history += event.output
        elif not isinstance(event, _LEFT_BEHIND):
            history.append(log)
    return history


def fork(
    origin: Run,
    history: list[WorkflowLog],
    command: Retry,
    edited: tuple[RunSpec, list[Step]] | None,
    catalog: Catalog,
    remade: Collection[StepState] = (),
) -> Fork:
    """`origin` must be a copy of the first run, since this changes it."""
    if command.author == "model" and origin.spec.author != "model":
        raise InputError(f"A person started run {origin.id}, so only a person can fork it.", status=403)
    # An approval that allowed an agent did so for the rest of that one run.
    lapsed = origin.allowed_by_approvals
    spec, steps = edited or (origin.spec, [])
    allow = [] if command.author == "model" else [name for name in spec.allow if name not in lapsed]
    spec = spec.model_copy(update={"allow": allow, "forked_from": origin.id})
    rows = []
    for event in _events(origin, command, spec, steps, catalog, remade):
        origin.fold(event, origin.seq, origin.created)
        rows.append(log_row({"workflow_id": origin.id, "time": origin.created, **e.log_fields(event)}))
    return Fork(origin.spec, [*history, *map(WorkflowLog.model_validate_json, rows)])


def _events(
    run: Run,
    command: Retry,
    spec: RunSpec,
    steps: list[Step],
    catalog: Catalog,
    remade: Collection[StepState],
) -> Iterator[e.Event]:
    retry.check(run, command)
    if command.step and spec.has_turns:
        yield from _back_to_turn(run, retry.named_step(run, command.step).turn)
    yield from retry.reopen(run, command, spec, steps, catalog, remade)


def _back_to_turn(run: Run, turn: int) -> Iterator[e.Event]:
    """The model wrote its later turns for results that the fork is to replace."""
    later = {state.step.id for state in run.plan if state.turn > turn}
    kept = (state for state in run.plan if state.turn <= turn)
    standing_again = [state.step.id for state in kept if state.replaced_by in later]
    yield e.Reset("fresh", [], replaced=dict.fromkeys(standing_again), drop=sorted(later), turns=turn + 1)
