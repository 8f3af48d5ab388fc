"""What the planner is told of a run."""

from switchboard.common.protocol.views import Phase
from switchboard.common.text import one_line
from switchboard.router.plan.catalog import Catalog
from switchboard.router.planner.context import Outcome, PastTurn, Situation
from switchboard.router.run import shared_state
from switchboard.router.run.step_state import StepState
from switchboard.router.run.turns import Request


def situation_of(request: Request, phase: Phase, catalog: Catalog, preferences: list[str]) -> Situation:
    run, owner = request.run, request.owner
    is_turn = phase in ("plan", "answer")
    # A conversation's opening must stay as it is, and the model sees its own steps' results anyway.
    entries = [] if owner else shared_state.merge(run, [] if is_turn else run.plan)
    is_short_of_goal = phase == "replan" and run.rounds and not run.broken
    return Situation(
        spec=run.spec,
        catalog=catalog,
        steps=[outcome_of(state) for state in request.steps],
        brief=shared_state.brief(entries),
        preferences=preferences,
        shortfall=run.rounds[-1]["message"] if is_short_of_goal else "",
        taken=frozenset(run.steps),
        turns=_past_turns(request) if phase == "answer" else [],
        delegated=(owner.step.id, request.text) if owner else None,
        result_schema=request.schema,
    )


def outcome_of(state: StepState) -> Outcome:
    awaits_rerun = state.status == "pending" and state.error
    status = "failed" if awaits_rerun else state.status
    return Outcome(state.step, status, state.result, _error_of(state), state.input)


def _error_of(state: StepState) -> str | None:
    """The model is not shown a sub-pipeline's steps, so it is told what the one that failed was given."""
    if state.error and state.step.pipeline is not None:
        for each in state.family():
            if each.error and each.step.agent and each.input is not None and not each.clears:
                return (
                    f"{state.error}\nStep '{each.step.id}' was {each.step.agent} {one_line(each.input, 600)}"
                )
    return state.error


def _past_turns(request: Request) -> list[PastTurn]:
    number = {state: index for index, state in enumerate(request.steps, 1)}
    turns, repeats = request.conversation.turns, request.repeats()
    return [
        PastTurn(
            text=turn.text,
            numbers=[number[state] for state in request.of_turn(index)],
            next_number=sum(state.turn <= index for state in request.steps) + 1,
            reads=turn.reads,
            standing=[number[state] for state in request.standing(after_turn=index)],
            is_repeat=repeats[index] > 0,
            is_last=turn is turns[-1] and request.turns_left <= 0,
        )
        for index, turn in enumerate(turns)
    ]
