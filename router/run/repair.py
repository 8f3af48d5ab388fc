"""A pipeline that has nothing left to do ends, or climbs the ladder of retry, patch and replan."""

from collections.abc import Iterator

from switchboard.common.errors import InputError
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import RISKS
from switchboard.common.protocol.plan import Step
from switchboard.common.protocol.views import RepairAction
from switchboard.common.text import clip, one_line
from switchboard.router.plan.catalog import Catalog
from switchboard.router.plan.templates import render
from switchboard.router.run import cleanup, endings, policy, turns
from switchboard.router.run.export import pipeline_source
from switchboard.router.run.reruns import rerun
from switchboard.router.run.scope import Scope
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState
from switchboard.router.run.wholeness import answer_flaw

_LADDER: tuple[RepairAction, ...] = ("retry", "patch", "replan")


def conclude(run: Run, now: float) -> Iterator[e.Event]:
    spec = run.spec
    if run.stopping:
        yield from cleanup.after_stop(run, run.stopping)
    elif spec.plan_only:
        yield e.Finished("succeeded", pipeline_source(run))
    elif run.broken or (run.verdict and not run.verdict[0]):
        yield from _repair(run, now)
    elif undone := [state.step.id for state in run.steps.values() if _is_undone(state)]:
        yield from cleanup.fail(run, f"These steps did not run: {clip(', '.join(undone), 300)}.")
    elif spec.goal and spec.mode == "agent" and run.verdict is None:
        yield e.Thinking("judge")
    else:
        yield _answered(spec.answer or "", Scope(run))


def _answered(template: str, scope: Scope) -> e.Finished:
    try:
        return e.Finished("succeeded", render(template, scope), inexact=answer_flaw(template, scope))
    except InputError as error:
        return e.Finished("failed", message=f"answer: {error}")


def _is_undone(state: StepState) -> bool:
    return not (state.clears or state.replaced_by or state.parent)


def failure(run: Run) -> str:
    failed = list(run.broken.values())
    if not failed:
        return f"The goal is not met: {run.verdict[1] if run.verdict else run.spec.goal}"
    return turns.failure(failed)


def _repair(run: Run, now: float) -> Iterator[e.Event]:
    failed, problem = list(run.broken.values()), failure(run)
    is_settled = any(
        state.cause in ("declined", "unknown") or state.status == "cancelled" for state in failed
    )
    if run.spec.mode == "pipeline" or is_settled:
        yield from cleanup.fail(run, problem)
    elif len(run.rounds) - run.rounds_before + 1 >= run.spec.max_rounds:
        yield from cleanup.fail(run, f"{problem}\nStopped at max_rounds ({run.spec.max_rounds}).")
    elif reason := policy.overspent(run, now):
        yield e.Stopping("failed", reason)
    else:
        yield from _next_round(failed, problem)


def _next_round(failed: list[StepState], problem: str) -> Iterator[e.Event]:
    action = _LADDER[min(map(_rung, failed), default=2)]
    chosen = [state for state in failed if _LADDER[_rung(state)] == action]
    yield e.RoundBegan(action, one_line(problem, 600))
    if action == "retry":
        yield rerun(chosen, "retry")
    elif action == "patch":
        yield e.Thinking("patch", chosen[0].step.id)
    else:
        yield e.Thinking("replan")


def _rung(state: StepState) -> int:
    if state.cause == "rejected" or "patch" in state.resets:
        return 2
    return 1 if state.cause == "permanent" or "retry" in state.resets else 0


def patch(run: Run, failed: StepState, steps: list[Step]) -> Iterator[e.Event]:
    """The failed steps run again after the patch, and their own outcomes alone say whether that helped."""
    marks = {"repairs": failed.step.id, "continue_on_failure": True}
    alike = [state for state in run.broken.values() if _rung(state) == _rung(failed)]
    yield from _insert_before(alike, [step.model_copy(update=marks) for step in _runnable(run, steps)])


def replan(run: Run, steps: list[Step], catalog: Catalog) -> Iterator[e.Event]:
    if not steps:
        yield e.Stopping("failed", f"{failure(run)}\nThe model found no other way.")
        return
    steps = _runnable(run, steps)
    yield from (
        endings.failed_again(state) for state in run.plan if state.status == "pending" and state.error
    )
    obsolete = {
        state.step.id
        for state in run.plan
        if (state.status == "pending" and _is_planned(run, state))
        or (state.step.repairs and state.step.id in run.broken)
    }
    # A step whose stand-in never ran is owed again.
    orphans = [state for state in run.plan if state.replaced_by in obsolete]
    owed = [state for state in (*run.broken.values(), *orphans) if not state.step.repairs]
    replaced = {s.step.id: new for s in owed if (new := _replacement(run, s, steps, catalog)) is not None}
    successors = {old: [new] for old, new in replaced.items()}
    for orphan in orphans:
        successors.setdefault(orphan.replaced_by or "", []).append(
            replaced.get(orphan.step.id, orphan.step.id)
        )
    yield from _insert_before([state for state in owed if state.step.id not in replaced], steps)
    yield from rewire(run, successors)
    yield e.Reset("replan", [], replaced=dict(replaced), drop=sorted(obsolete))


def rewire(run: Run, successors: dict[str, list[str]]) -> Iterator[e.Event]:
    """Has the steps that wait for some steps wait for others instead."""
    rewired = []
    for step in (state.step for state in run.plan if not successors.keys().isdisjoint(state.step.after)):
        after = [new for name in step.after for new in successors.get(name, [name])]
        rewired.append(step.model_copy(update={"after": [*dict.fromkeys(after)]}))
    if rewired:
        yield e.Planned(rewired)


def _is_planned(run: Run, state: StepState) -> bool:
    """Whether the router's model wrote the step, as against a pipeline's author."""
    return state.step.author == "model" and (bool(run.spec.query) or state.round > 1)


def _runnable(run: Run, steps: list[Step]) -> list[Step]:
    """New steps wait only for each other and for what is done, so that they can neither loop nor stall."""
    known = {name for name, state in run.steps.items() if state.clears}
    kept = []
    for step in steps:
        kept.append(step.model_copy(update={"after": [name for name in step.after if name in known]}))
        known.add(step.id)
    return kept


def _insert_before(failed: list[StepState], steps: list[Step]) -> Iterator[e.Event]:
    first = [step.id for step in steps]
    moved = [state.step.model_copy(update={"after": [*first, *state.step.after]}) for state in failed]
    yield e.Planned([*steps, *moved])
    yield rerun(failed, "patch")


def _replacement(run: Run, failed: StepState, steps: list[Step], catalog: Catalog) -> str | None:
    """A step that only talks about the work cannot stand in for one that did it."""

    def aggregates(step: Step) -> bool:
        agent = catalog.agents.get(step.agent)
        return agent.aggregate if agent else step.pipeline is None

    def fits(step: Step) -> bool:
        as_strong = RISKS.index(step.risk) >= RISKS.index(failed.risk)
        return failed.cause == "rejected" or (as_strong and aggregates(step) <= aggregates(failed.step))

    named = [step for step in steps if step.replaces == failed.step.id]
    # Only the model's own steps, or one that a person turned down, give way without being named.
    others = steps if _is_planned(run, failed) or failed.cause == "rejected" else []
    return next((step.id for step in (*reversed(named), *reversed(others)) if fits(step)), None)
