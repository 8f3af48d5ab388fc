"""A run's state, as a fold over its events. Resume, history and the live view all use this one."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from switchboard.common.protocol.messages import Inexact, Report, Usage, WorkflowLog
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.common.protocol.views import Advice, RoundView, RunStatus, StepStatus
from switchboard.router.run.step_state import OPEN, StepState, Wait


class Run:
    def __init__(self, id: str, events: Iterable[WorkflowLog] = ()) -> None:
        self.id = id
        self.seq = 0
        self.status: RunStatus = "running"
        self.steps: dict[str, StepState] = {}
        self.running: dict[str, StepState] = {}
        self.waiting: dict[str, StepState] = {}
        self.broken: dict[str, StepState] = {}  # steps of the plan whose failure fails the run
        self.changed: deque[StepState] = deque()  # for the scheduler to look at
        self.thinking: dict[str | None, str] = {}  # the phase, by step
        self.rounds: list[RoundView] = []
        self.usage = Usage()
        self.advice: Advice | None = None
        self.answer: Any = None
        self.error: str | None = None
        self.ended: float | None = None
        self.added = 0
        self.paused_at = 0.0
        self.has_notes = False  # some step has failed or reported an entry
        self.names: set[str] = set()  # of every step and agent that has been in the run
        self.parsed: dict[tuple[object, str], Any] = {}  # texts that references have entered, by parser
        self._open(0)
        for event in events:
            self.apply(event)

    def _open(self, time: float) -> None:
        """Starts afresh what is counted per try, which a `retry` begins."""
        self.since = time  # moves on by the time spent waiting for people
        self.rounds_before = len(self.rounds)
        self.tokens_before = self.usage.total_tokens
        self.halted = False
        self.stopping: tuple[RunStatus, str] | None = None
        self.verdict: tuple[bool, str] | None = None
        self.draft: list[str] = []
        self.inexact: Inexact | None = None  # what is wrong with the answer

    def apply(self, event: WorkflowLog) -> None:
        self.seq = event.seq
        if (change := _CHANGES.get(event.status)) is None:
            return
        if self.status == "waiting":
            self.status = "running"
            self.since += event.time - self.paused_at
        change(self, event)

    def _on_accepted(self, event: WorkflowLog) -> None:
        self.spec = RunSpec.model_validate(event.data["spec"])
        self.created = self.since = event.time
        self.complete = not self.spec.query  # the plan is whole

    def _on_reopened(self, event: WorkflowLog) -> None:
        self.spec = RunSpec.model_validate(event.data["spec"])
        self.status, self.answer, self.error, self.ended = "running", None, None, None
        self._open(event.time)

    def _on_planned(self, event: WorkflowLog) -> None:
        """A step whose id is known gets a new definition."""
        steps = [
            step if isinstance(step, Step) else Step.model_validate(step) for step in event.data["steps"]
        ]
        new = []
        for step in steps:
            if known := self.steps.get(step.id):
                known.step, known.written = step, step if event.data.get("edited") else known.written
            else:
                new.append(self._add(step))
        self._wire(new if len(new) == len(steps) else None)

    def _add(self, step: Step) -> StepState:
        state = self.steps[step.id] = StepState(step, step, self.added, len(self.rounds) + 1, step.risk)
        self.added += 1
        self.names.update((step.id, step.agent))
        if step.parent:
            state.parent = self.steps[step.parent]
            state.parent.children.append(state)
            state.parent.open += 1
        return state

    def _wire(self, states: Iterable[StepState] | None) -> None:
        """Links steps to their dependencies; all of them anew, if none are given."""
        if states is None:
            states = self.steps.values()
            for state in states:
                state.dependents, state.unmet = [], 0
        for state in states:
            for name in state.step.after:
                if dependency := self.steps.get(name):
                    dependency.dependents.append(state)
                    state.unmet += not dependency.clears
            if not state.unmet:
                self.changed.append(state)

    def _on_expanded(self, event: WorkflowLog) -> None:
        """Without new items, the earlier ones stay, and those still to run take the current definition."""
        state = self._step(event)
        own: dict[str, Any] = dict.fromkeys(("for_each", "when", "until"))
        own |= {"parent": state.step.id, "after": []}
        for position, value in enumerate(event.output or ()):
            item = self._add(state.step.model_copy(update=own | {"id": f"{state.step.id}.{position + 1}"}))
            item.item = (position, value)
        for item in (item for item in state.children if item.status == "pending"):
            if event.output is None:
                item.step = state.step.model_copy(update=own | {"id": item.step.id})
            self.changed.append(item)
        state.attempts += 1
        state.started, state.ended, state.error, state.brief = event.time, None, None, None
        self._move(state, "running")
        self.changed.append(state)

    def _on_started(self, event: WorkflowLog) -> None:
        state, data = self._step(event), event.data
        state.input, state.attempts, state.risk = event.input, data["attempt"], data["risk"]
        state.worker, state.incarnation = data["worker"], data["incarnation"]
        state.started, state.ended, state.result, state.error = event.time, None, None, None
        state.cause, state.inexact = "", {}
        self._move(state, "running")
        self.changed.extend(state.children)  # those of an attempt that was lost

    def _on_completed(self, event: WorkflowLog) -> None:
        self._end(event, "succeeded", None, True)

    def _on_failed(self, event: WorkflowLog) -> None:
        step = self._step(event).step
        refused = step.repairs and event.data.get("cause") in ("rejected", "declined")
        self._end(event, "failed", event.message or "failed", step.continue_on_failure and not refused)

    def _on_skipped(self, event: WorkflowLog) -> None:
        self._end(event, "skipped", None, event.data.get("cause") == "when")

    def _on_cancelled(self, event: WorkflowLog) -> None:
        self._end(event, "cancelled", event.message or "cancelled", False)

    def _end(self, event: WorkflowLog, status: StepStatus, error: str | None, clears: bool) -> None:
        state, data = self._step(event), event.data
        state.result = [item.result for item in state.children] if data.get("collected") else event.output
        state.error, state.ended, state.cause, state.summary = error, event.time, data.get("cause", ""), ""
        if "report" in data or state.entries or state.inexact:
            self._take(state, Report.model_validate(data.get("report", {})))
        self._move(state, status, clears)
        self.has_notes |= bool(error or state.entries)
        if error and not clears and not state.parent:
            self.broken[state.step.id] = state
            # A person's "no" holds back only what depends on it.
            stops = self.spec.mode == "pipeline" and state.cause not in ("rejected", "declined")
            self.halted |= stops and not data.get("again")

    def _take(self, state: StepState, report: Report) -> None:
        """A later attempt resolves the step's earlier issues, and replaces its entries of the same key."""
        keys = {entry.key for entry in report.entries if entry.key}
        repeated = set(report.entries)
        kept = (e for e in state.entries if e.kind != "issue" and e.key not in keys and e not in repeated)
        state.entries, state.summary = (*kept, *report.entries), report.summary
        state.inexact = report.inexact
        state.marks = tuple(report.marks)
        if report.usage:
            state.usage = state.usage or Usage()
            state.usage.add(report.usage)
            self.usage.add(report.usage)

    def _on_waiting(self, event: WorkflowLog) -> None:
        state, data = self._step(event), event.data
        state.input, state.risk = event.input, data["risk"]
        self._move(state, "waiting")
        state.wait = Wait(data["kind"], event.message or "", data.get("template"), data.get("ref", ""))

    def _on_approved(self, event: WorkflowLog) -> None:
        state = self._step(event)
        if "risk" in event.data:  # the policy's own answer to a running agent
            state.risk = event.data["risk"]
            return
        if event.data.get("allow_agent"):
            self.spec = self.spec.model_copy(update={"allow": [*self.spec.allow, state.step.agent]})
        if state.wait and state.wait.ref:
            return self._on_replied(event)
        if "step" in event.data:
            state.step, state.input, state.composed = (
                Step.model_validate(event.data["step"]),
                event.input,
                None,
            )
        state.approved = (state.input,)
        self._move(state, "pending")

    def _on_replied(self, event: WorkflowLog) -> None:
        state = self._step(event)
        if state.wait and state.wait.ref:
            state.replies[state.wait.ref] = (
                event.output,
                event.message if event.status == "rejected" else None,
            )
            state.cause = event.data.get("cause") or state.cause
            self._move(state, "running")

    _on_rejected = _on_replied

    def _on_reset(self, event: WorkflowLog) -> None:
        why = event.data["why"]
        fresh = why in ("loop", "fresh")
        for name in event.data["steps"]:
            state = self.steps[name]
            state.resets = () if fresh or why == "person" else (*state.resets, why)
            state.replaced_by = None
            if fresh or why == "person":
                state.approved = state.composed = None
                state.loops = state.loops + 1 if name == event.step_id else 0  # the step that closes the loop
            if why in ("fresh", "person"):
                state.result, state.error, state.inexact = None, None, {}
            if why != "lost":  # a step that was lost gets its earlier replies and children back
                state.replies = {}
                if fresh or state.step.for_each is None:
                    self._drop_children(state, fresh)
            self._move(state, "pending")
        for old, new in event.data.get("replaced", {}).items():
            self.steps[old].replaced_by = new
            self.broken.pop(old, None)
            if new is None:
                self.broken[old] = self.steps[old]
        if dropped := event.data.get("drop"):
            self._drop([self.steps[name] for name in dropped])
            self._wire(None)

    def _drop_children(self, state: StepState, fresh: bool) -> None:
        """A tool call that changed something stays, so that the next attempt finds it done."""
        done = {
            each for each in state.children if not (fresh or each.item) and each.clears and each.has_effects
        }
        self._drop([child for child in state.children if child not in done])
        state.children, state.open = [child for child in state.children if child in done], 0

    def _drop(self, states: list[StepState]) -> None:
        for state in states:
            self._drop(state.children)
            state.status = "cancelled"
            for index in (self.steps, self.running, self.waiting, self.broken):
                index.pop(state.step.id, None)

    def _on_thinking(self, event: WorkflowLog) -> None:
        self.thinking[event.step_id] = event.data["phase"]

    def _on_thought(self, event: WorkflowLog) -> None:
        phase = self.thinking.pop(event.step_id)
        self.usage.add(Usage.model_validate(event.data["usage"]))
        if event.data["failed"]:
            return
        if phase == "plan":
            self.complete = True
            self.changed.extend(self.steps.values())
        elif phase == "compose":
            self._step(event).composed = event.output
            self.changed.append(self._step(event))
        elif phase == "judge":
            self.verdict = (event.output, event.message or "")

    def _on_round(self, event: WorkflowLog) -> None:
        number = len(self.rounds) + 2
        self.rounds.append({"round": number, "action": event.data["action"], "message": event.message or ""})
        self.verdict = None

    def _on_advice(self, event: WorkflowLog) -> None:
        data = event.data
        self.advice = {"mode": data["mode"], "reasons": data["reasons"], "followed": data["followed"]}

    def _on_answer(self, event: WorkflowLog) -> None:
        if event.data.get("restart"):
            self.draft = []
        self.draft.append(event.output)

    def _on_paused(self, event: WorkflowLog) -> None:
        self.status, self.paused_at = "waiting", event.time

    def _on_stopping(self, event: WorkflowLog) -> None:
        self.stopping = (event.data["status"], event.message or "")
        self.thinking.clear()

    def _on_finished(self, event: WorkflowLog) -> None:
        self.status, self.answer, self.error = event.data["status"], event.output, event.message or None
        self.ended, self.draft = event.time, []
        self.inexact = Inexact.model_validate(flaw) if (flaw := event.data.get("inexact")) else None

    def _step(self, event: WorkflowLog) -> StepState:
        return self.steps[event.step_id or ""]

    def _move(self, state: StepState, status: StepStatus, clears: bool = False) -> None:
        """Sets a step's status, and keeps every count that follows from it."""
        name, was = state.step.id, state.status
        if was != "pending":
            (self.running if was == "running" else self.waiting if was == "waiting" else self.broken).pop(
                name, None
            )
        state.status, state.wait = status, None
        if status == "running":
            self.running[name] = state
        elif status == "waiting":
            self.waiting[name] = state
        elif status == "pending" or state.parent:
            self.changed.append(state)
        if state.parent:
            state.parent.open += (status in OPEN) - (was in OPEN)
        if clears != state.clears:
            state.clears = clears
            for dependent in state.dependents:
                dependent.unmet += -1 if clears else 1
                if not dependent.unmet:
                    self.changed.append(dependent)

    @property
    def plan(self) -> list[StepState]:
        """The steps without their items and children."""
        return [state for state in self.steps.values() if not state.parent]


_CHANGES = {
    name.removeprefix("_on_"): change for name, change in vars(Run).items() if name.startswith("_on_")
}
STATUSES = frozenset({*_CHANGES, "progress"})
