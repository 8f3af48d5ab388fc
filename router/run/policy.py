"""What needs a person's approval, when a budget is spent, and which mode suits a plan."""

from switchboard.common.protocol.messages import Risk
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.common.protocol.views import Advice
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run import copies, privacy
from switchboard.router.run.inputs import Resolved
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

_LARGE_PLAN = 8
_MANY_AGENTS = 3


def is_allowed(spec: RunSpec, step: Step, risk: Risk) -> bool:
    return step.author == "person" or risk in spec.allow or step.agent in spec.allow


def grants(spec: RunSpec, step: Step, risk: Risk) -> bool:
    """Whether a running agent's own request needs no person."""
    if risk == "read":  # no run can allow this: an agent that asks about a read has a reason of its own
        return step.author == "person"
    if risk == "execute" and step.risk != "execute":  # more than whoever allowed the agent had in mind
        return step.author == "person" or risk in spec.allow
    return is_allowed(spec, step, risk)


def copy_for(run: Run, state: StepState, resolved: Resolved) -> int:
    return copies.number(state, resolved, is_allowed(run.spec, state.step, resolved.capability.risk))


def reason_to_wait(run: Run, state: StepState, resolved: Resolved, catalog: Catalog) -> str | None:
    """Every reason, so that a common one does not hide a graver one."""
    step, risk = state.step, "read" if copy_for(run, state, resolved) else resolved.capability.risk
    reasons: list[str | None] = []
    if reason := approval_reason(run.spec, step, risk):
        reasons += [reason, copies.why_not(state, resolved)]
    # Leave to run programs covers all that a program can send. Leave to write does not.
    may_send = step.author == "person" or step.agent in run.spec.allow or risk == "execute"
    if not may_send:
        reasons.append(privacy.reason_to_ask(run, state, resolved, catalog))
    return " ".join(filter(None, reasons)) or None


def approval_reason(spec: RunSpec, step: Step, risk: Risk) -> str | None:
    if step.approve:
        return "This step asks for approval."
    if risk == "read" or is_allowed(spec, step, risk):
        return None
    return f"A model chose this step, which can {'change things' if risk == 'write' else 'run programs'}."


def overspent(run: Run, now: float) -> str | None:
    """Which budget the run is past, if any."""
    spec, tokens = run.spec, run.usage.total_tokens - run.tokens_before
    if spec.max_tokens and tokens >= spec.max_tokens:
        return f"Stopped after {tokens:,} tokens; max_tokens is {spec.max_tokens:,}."
    if spec.max_cost and (cost := run.usage.cost - run.cost_before) >= spec.max_cost:
        return f"Stopped after ${cost:.4f}; max_cost is ${spec.max_cost:g}."
    if spec.max_seconds and run.status == "running" and now - run.since > spec.max_seconds:
        return f"Stopped at the time budget; max_seconds is {spec.max_seconds:g}."
    return None


def gives_answer(run: Run, state: StepState) -> bool:
    """Whether the step's result is to be the run's answer."""
    if not run.conversation.complete or run.spec.result_schema is not None:
        return False
    if run.spec.answer:
        return run.spec.answer == f"{{{{step:{state.step.id}.result}}}}"
    turns = run.conversation.turns
    goes_on = turns and (turns[-1].more or turns[-1].finish)
    return state is run.plan[-1] and not goes_on


def advise(spec: RunSpec, steps: list[Step], recent_failures: int) -> Advice:
    """Repair is worth its model calls when failure is likely and repeating a step is harmless."""
    agents = {step.agent for step in steps if step.agent}
    risky = sum(step.risk != "read" for step in steps)
    signs = [
        (2, recent_failures > 0, f"{recent_failures} of its recent runs failed"),
        (1, len(steps) >= _LARGE_PLAN, f"with {len(steps)} steps, one is likely to fail"),
        (1, len(agents) >= _MANY_AGENTS, f"it hands work between {len(agents)} agents"),
        (2, bool(spec.query), "a model wrote the plan, which may need correcting"),
        (3, bool(spec.goal), "only agent mode checks the goal"),
        (-1, risky > 0, f"{risky} of its steps can change things, and a repair repeats them"),
    ]
    repair = sum(weight for weight, present, _ in signs if present) > 0
    reasons = [reason for weight, present, reason in signs if present and (weight > 0) == repair]
    return {
        "mode": "agent" if repair else "pipeline",
        "reasons": reasons or ["it is short, written by a person, and has not failed lately"],
        "followed": repair == (spec.mode == "agent"),
    }
