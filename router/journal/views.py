"""Builds the views of a run from its state."""

from collections.abc import Callable
from typing import Any, cast

from switchboard.common.paths import workspace_path
from switchboard.common.protocol.calls import unpack
from switchboard.common.protocol.events import Called
from switchboard.common.protocol.messages import Usage
from switchboard.common.protocol.views import (
    CallView,
    InboxItem,
    RunSummary,
    RunView,
    StepView,
    UsageView,
    WaitView,
)
from switchboard.common.text import as_text, clip, one_line
from switchboard.router.run import shared_state
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import OPEN, StepState, Wait

_PURPOSE_CHARS = 300


def title(run: Run) -> str:
    spec = run.spec
    return clip(spec.query or spec.name or spec.file or next(iter(run.steps), "pipeline"), 200)


def summary(run: Run) -> RunSummary:
    return {
        "id": run.id,
        "status": run.status,
        "title": title(run),
        "mode": run.spec.mode,
        "created": run.created,
        "ended": run.ended,
        "error": run.error,
        "step_count": len(run.steps),
        "tokens": run.usage.total_tokens,
        "cost": None if run.usage.unpriced else run.usage.cost,
        "seconds": None if run.ended is None else round(run.clock.at(run.ended), 3),
        "file": run.spec.file,
        "preview": run.spec.plan_only,
    }


def run_view(run: Run) -> RunView:
    spec = run.spec
    return {
        **summary(run),
        "answer": run.answer,
        "earlier_answers": run.earlier_answers,
        "inexact": run.inexact.why if run.inexact else None,
        "usage": _usage(run.usage),
        "steps": [step_view(state) for state in run.steps.values()],
        "query": spec.query,
        "attachments": spec.attachments,
        "name": spec.name,
        "project_file": spec.project_file,
        "params": {name: value for name, value in spec.params.items() if not spec.has_own_default(name)},
        "workspace": workspace_path(spec.workspace),
        "allow": spec.allow,
        "follows": spec.follows,
        "forked_from": spec.forked_from,
        "cleaning_up": _is_cleaning_up(run),
        "seq": run.seq,
        "thinking": next(iter(run.thinking.values()), None),
        "draft": "".join(run.draft),
        "rounds": run.rounds,
        "state": shared_state.merge(run, run.plan),
        "advice": run.advice,
        "hint": _hint(run),
    }


def step_view(state: StepState) -> StepView:
    step, wait = state.step, state.wait
    over = state.status not in ("pending", "waiting")  # what an earlier attempt left is not this one's
    return {
        "id": step.id,
        "agent": step.agent,
        "input": (step.params or step.input) if state.input is None else state.input,
        "status": state.status,
        "cached": state.cached,
        "result": state.result if over else None,
        "inexact": {name: flaw.why for name, flaw in state.inexact.items()} if over else {},
        "error": state.error if over else None,
        "traceback": (state.traceback or None) if over and state.error else None,
        "attempts": state.attempts,
        "started": state.started,
        "ended": state.ended if over else None,
        "after": step.after,
        "stage": step.stage,
        "parent": step.parent,
        "pipeline": step.pipeline,
        "always": step.always,
        "inherited": state.is_inherited,
        "item": state.item[1] if state.item else None,
        "turn": state.turn + 1,
        "edited": state.is_edited,
        "author": step.author,
        "risk": state.risk,
        "round": state.round,
        "tolerated": state.clears and state.status == "failed",
        "replaced_by": state.replaced_by,
        "usage": _usage(state.usage) if state.usage else None,
        "wait": _wait_view(state, wait) if wait else None,
    }


def _wait_view(state: StepState, wait: Wait) -> WaitView:
    return {
        "kind": wait.kind,
        "message": wait.message,
        "purpose": one_line(state.step.compose or _task_served(state), _PURPOSE_CHARS),
        "template": wait.template,
        "seq": wait.seq,
    }


def _task_served(state: StepState) -> str:
    """Of the nearest step that has asked for this one, by a tool call or through its `request`."""
    asker = next((each.parent for each in state.lineage() if each.is_call or each.owner), None)
    if asker is None:
        return ""
    given = asker.input.values() if isinstance(asker.input, dict) else [asker.input]
    return f"{asker.step.id}: {' · '.join(map(as_text, given))}"


def inbox_items(run: Run) -> list[InboxItem]:
    shown, workspace = summary(run), workspace_path(run.spec.workspace)
    return [
        InboxItem(run=shown, step=step_view(state), workspace=workspace, rounds=run.rounds)
        for state in run.waiting.values()
    ]


def call_view(event: Called, value_of: Callable[[str], Any]) -> CallView:
    call = event.call
    own = {"phase": call.phase or "agent", "tokens": call.usage.total_tokens}
    return cast(CallView, {"step": event.step_id, "attempt": event.attempt} | unpack(call, value_of) | own)


def agent_counts(run: Run) -> dict[str, dict[str, float]]:
    counts: dict[str, dict[str, float]] = {}
    for state in run.steps.values():
        is_counted = state.worker and state.status != "cancelled" and not state.is_inherited
        if is_counted and state.started and state.ended:
            if (own := counts.get(state.step.agent)) is None:
                own = counts[state.step.agent] = {"steps": 0, "failed": 0, "seconds": 0, "tokens": 0}
            own["steps"] += 1
            own["failed"] += state.status == "failed"
            own["seconds"] += state.ended - state.started
            own["tokens"] += state.usage.total_tokens if state.usage else 0
    return counts


def model_counts(run: Run) -> dict[str, dict[str, float]]:
    """By model. What an agent has used without naming its model has the empty name."""

    def spent(usage: Usage) -> dict[str, float]:
        return {"tokens": usage.total_tokens, "cost": usage.cost, "unpriced": usage.unpriced}

    if not (run.usage_by_model or run.usage.total_tokens):
        return {}
    counts = {name: spent(usage) for name, usage in run.usage_by_model.items() if name and usage.calls}
    rest = {key: total - sum(own[key] for own in counts.values()) for key, total in spent(run.usage).items()}
    return counts | {"": rest} if rest["tokens"] > 0 else counts


def _usage(usage: Usage) -> UsageView:
    return cast(UsageView, dict(usage.__dict__))


def _hint(run: Run) -> str:
    is_unenforced = run.spec.max_cost and run.usage.unpriced
    budget = "max_cost does not cover the calls whose price is unknown." if is_unenforced else ""
    cleaning = f"It is cleaning up. `switchboard cancel {run.id}` stops that too."
    earlier = "Its answer is the one from before the retry."
    hints = [
        cleaning if _is_cleaning_up(run) else "",
        earlier if run.ended and run.has_earlier_answer else "",
        _way_to_retry(run),
        budget,
    ]
    return " ".join(filter(None, hints))


def _is_cleaning_up(run: Run) -> bool:
    if run.ended or run.stopping is None or run.stopping.is_final:
        return False
    return any(state.step.always and state.status in OPEN for state in run.steps.values())


def _way_to_retry(run: Run) -> str:
    if run.status != "failed" or not run.broken:
        return ""
    hint = f"`switchboard retry {run.id}` reruns what did not succeed."
    return (
        f"{hint} With `--mode agent`, a model diagnoses and repairs it."
        if run.spec.mode == "pipeline"
        else hint
    )
