"""A run that has nothing left to do ends, or climbs the ladder of retry, patch and replan."""

from typing import Literal

from switchboard.common.errors import InputError
from switchboard.common.protocol.messages import RISKS
from switchboard.common.protocol.plan import Step
from switchboard.common.text import clip, one_line
from switchboard.router.plan.templates import render
from switchboard.router.run.export import pipeline_source
from switchboard.router.run.live import LiveRun
from switchboard.router.run.scope import Scope
from switchboard.router.run.step_state import StepState
from switchboard.router.run.wholeness import answer_flaw

_LADDER: tuple[Literal["retry", "patch", "replan"], ...] = ("retry", "patch", "replan")


def conclude(run: LiveRun) -> None:
    spec = run.spec
    if run.stopping:
        run.finish(run.stopping[0], error=run.stopping[1])
    elif spec.plan_only:
        run.finish("succeeded", pipeline_source(run))
    elif run.broken or (run.verdict and not run.verdict[0]):
        _repair(run)
    elif undone := [state.step.id for state in run.steps.values() if _is_undone(state)]:
        run.finish("failed", error=f"These steps did not run: {clip(', '.join(undone), 300)}.")
    elif spec.goal and spec.mode == "agent" and run.verdict is None:
        run.think("judge")
    elif spec.answer is None:
        run.think("answer")
    else:
        try:
            scope = Scope(run)
            run.finish("succeeded", render(spec.answer, scope), flaw=answer_flaw(spec.answer, scope))
        except InputError as error:
            run.finish("failed", error=f"answer: {error}")


def _is_undone(state: StepState) -> bool:
    return not (state.clears or state.replaced_by or state.parent)


def failure(run: LiveRun) -> str:
    failed = list(run.broken.values())
    if not failed:
        return f"The goal is not met: {run.verdict[1] if run.verdict else run.spec.goal}"
    others = f"\nAlso failed: {clip(', '.join(s.step.id for s in failed[1:]), 300)}." if failed[1:] else ""
    return f"Step '{failed[0].step.id}' failed: {clip(failed[0].error or '', 4000).rstrip()}{others}"


def _repair(run: LiveRun) -> None:
    failed, problem = list(run.broken.values()), failure(run)
    settled = any(state.cause in ("declined", "unknown") or state.status == "cancelled" for state in failed)
    if run.spec.mode == "pipeline" or settled:
        return run.finish("failed", error=problem)
    if len(run.rounds) - run.rounds_before + 1 >= run.spec.max_rounds:
        return run.finish("failed", error=f"{problem}\nStopped at max_rounds ({run.spec.max_rounds}).")
    if run.overspent():
        return
    action = _LADDER[min(map(_rung, failed), default=2)]
    chosen = [state for state in failed if _LADDER[_rung(state)] == action]
    run.emit("round", message=one_line(problem, 600), action=action)
    if action == "retry":
        rerun(run, chosen, "retry")
    elif action == "patch":
        run.think("patch", chosen[0])
    else:
        run.think("replan")


def _rung(state: StepState) -> int:
    if state.cause == "rejected" or "patch" in state.resets:
        return 2
    return 1 if state.cause == "permanent" or "retry" in state.resets else 0


def rerun(run: LiveRun, states: list[StepState], why: str) -> None:
    """Resets steps, and of their items only those that did not succeed."""
    items = [item for state in states for item in state.children if item.item and item.status != "succeeded"]
    run.emit("reset", why=why, steps=[state.step.id for state in (*states, *items)])


def apply_patch(run: LiveRun, failed: StepState, steps: list[Step]) -> None:
    """The failed steps run again after the patch, and their own outcomes alone say whether that helped."""
    marks = {"repairs": failed.step.id, "continue_on_failure": True}
    alike = [state for state in run.broken.values() if _rung(state) == _rung(failed)]
    _insert_before(run, alike, [step.model_copy(update=marks) for step in _runnable(run, steps)])


def apply_replan(run: LiveRun, steps: list[Step]) -> None:
    if not steps:
        return run.stop("failed", f"{failure(run)}\nThe model found no other way.")
    steps = _runnable(run, steps)
    for state in (state for state in run.plan if state.status == "pending" and state.error):
        run.emit("failed", state, output=state.result, message=state.error, cause=state.cause)
    obsolete = {
        state.step.id
        for state in run.plan
        if (state.status == "pending" and _is_planned(run, state))
        or (state.step.repairs and state.step.id in run.broken)
    }
    # A step whose stand-in never ran is owed again.
    orphans = [state for state in run.plan if state.replaced_by in obsolete]
    owed = [state for state in (*run.broken.values(), *orphans) if not state.step.repairs]
    replaced = {s.step.id: new for s in owed if (new := _replacement(run, s, steps)) is not None}
    successors = {old: [new] for old, new in replaced.items()}
    for orphan in orphans:
        successors.setdefault(orphan.replaced_by or "", []).append(
            replaced.get(orphan.step.id, orphan.step.id)
        )
    _insert_before(run, [state for state in owed if state.step.id not in replaced], steps)
    rewire(run, successors)
    run.emit("reset", why="replan", steps=[], replaced=replaced, drop=sorted(obsolete))


def rewire(run: LiveRun, successors: dict[str, list[str]]) -> None:
    """Has the steps that wait for some steps wait for others instead."""
    rewired = []
    for step in (state.step for state in run.plan if not successors.keys().isdisjoint(state.step.after)):
        after = [new for name in step.after for new in successors.get(name, [name])]
        rewired.append(step.model_copy(update={"after": [*dict.fromkeys(after)]}))
    if rewired:
        run.emit("planned", steps=rewired)


def _is_planned(run: LiveRun, state: StepState) -> bool:
    """Whether the router's model wrote the step, as against a pipeline's author."""
    return state.step.author == "model" and (bool(run.spec.query) or state.round > 1)


def _runnable(run: LiveRun, steps: list[Step]) -> list[Step]:
    """New steps wait only for each other and for what is done, so that they can neither loop nor stall."""
    known = {name for name, state in run.steps.items() if state.clears}
    kept = []
    for step in steps:
        kept.append(step.model_copy(update={"after": [name for name in step.after if name in known]}))
        known.add(step.id)
    return kept


def _insert_before(run: LiveRun, failed: list[StepState], steps: list[Step]) -> None:
    first = [step.id for step in steps]
    moved = [state.step.model_copy(update={"after": [*first, *state.step.after]}) for state in failed]
    run.emit("planned", steps=[*steps, *moved])
    rerun(run, failed, "patch")


def _replacement(run: LiveRun, failed: StepState, steps: list[Step]) -> str | None:
    """A step that only talks about the work cannot stand in for one that did it."""

    def aggregates(step: Step) -> bool:
        agent = run.ports.catalog.agents.get(step.agent)
        return agent is None or agent.aggregate

    def fits(step: Step) -> bool:
        as_strong = RISKS.index(step.risk) >= RISKS.index(failed.risk)
        return failed.cause == "rejected" or (as_strong and aggregates(step) <= aggregates(failed.step))

    named = [step for step in steps if step.replaces == failed.step.id]
    # Only the model's own steps, or one that a person turned down, give way without being named.
    others = steps if _is_planned(run, failed) or failed.cause == "rejected" else []
    return next((step.id for step in (*reversed(named), *reversed(others)) if fits(step)), None)
