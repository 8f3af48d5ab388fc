"""What follows when a request in words begins, when a turn's steps end, and when the model replies."""

from collections.abc import Iterator

from switchboard.common.protocol import events as e
from switchboard.common.protocol.plan import Turn
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run import inputs
from switchboard.router.run.endings import Decision, End
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import OPEN, StepState
from switchboard.router.run.turns import Conclusion, Request


def begin(run: Run, owner: StepState) -> e.Started:
    input = {"request": inputs.request_of(run, owner)}
    return e.Started(owner.step.id, input, owner.attempts + 1, owner.risk, worker="", incarnation="")


def go_on(run: Run, owner: StepState, catalog: Catalog) -> Iterator[Decision]:
    """For a step with a `request`, whenever it or one of its children has changed."""
    is_busy = (child.status in OPEN and not child.unmet for child in owner.children)
    if owner.step.id in run.thinking or any(is_busy):
        return
    if run.stopping and run.stops(owner):
        yield End(owner, error=run.stopping.message)
    else:
        yield from after_steps(Request(run, owner), catalog)


def after_steps(request: Request, catalog: Catalog) -> Iterator[Decision]:
    yield from request.close_turn()
    if conclusion := request.after_steps(catalog):
        yield _end(request, conclusion)
        return
    if request.owner is None and request.run.draft:
        yield e.Drafted("", restart=True)
    yield request.thinking()


def after_reply(request: Request, turn: Turn, has_work_under_way: bool) -> Iterator[Decision]:
    conclusion = request.after_reply(turn)
    if conclusion is None:
        return
    if request.run.spec.plan_only and not conclusion.error:
        no_plan = f"This request needs no step, so there is no pipeline. The answer: {turn.answer}"
        yield e.Stopping("failed", no_plan)
    elif request.owner is None and has_work_under_way:  # steps of a turn that is given up
        yield e.Stopping("failed", conclusion.error)
    else:
        yield _end(request, conclusion)


def _end(request: Request, conclusion: Conclusion) -> Decision:
    answer, error = conclusion
    if request.owner:
        return End(request.owner, answer, error or None)
    return e.Finished("failed" if error else "succeeded", answer, error)
