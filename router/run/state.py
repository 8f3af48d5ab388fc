"""A run's state, as a fold over its events. Resume, history and the live view all use this one."""

from collections import deque
from collections.abc import Iterable
from typing import Any, assert_never

from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import Inexact, Report, Usage, WorkflowLog
from switchboard.common.protocol.plan import RunSpec, Step, SubPipeline, Turn
from switchboard.common.protocol.views import (
    Advice,
    EarlierAnswer,
    Phase,
    RejectedStep,
    RoundView,
    RunStatus,
    StepStatus,
)
from switchboard.router.run.clock import Clock
from switchboard.router.run.exposure import Exposure
from switchboard.router.run.step_state import OPEN, TURNED_DOWN, Conversation, Frame, StepState, Wait


class Run:
    def __init__(self, id: str, logs: Iterable[WorkflowLog] = ()) -> None:
        self.id = id
        self.seq = 0
        self.spec = _NO_SPEC
        self.status: RunStatus = "running"
        self.created = 0.0
        self.ended: float | None = None
        self.clock = Clock()
        self.conversation = Conversation()
        self.steps: dict[str, StepState] = {}
        self.running: dict[str, StepState] = {}
        self.waiting: dict[str, StepState] = {}
        self.broken: dict[str, StepState] = {}  # steps of the plan whose failure fails the run
        self.changed: deque[StepState] = deque()  # for the scheduler to look at
        self.thinking: dict[str | None, Phase] = {}  # by step
        self.rounds: list[RoundView] = []
        self.usage = Usage()
        self.usage_by_model: dict[str, Usage] = {}
        self.exposure = Exposure()
        self.call_ids: set[str] = set()
        self._counts_own_calls = False  # version 0.1 counted the router's only with each thought
        self.advice: Advice | None = None
        self.answer: Any = None
        self.inexact: Inexact | None = None  # what is wrong with the answer
        self.earlier_answers: list[EarlierAnswer] = []  # of the tries that succeeded, and were retried
        self.has_earlier_answer = False  # `answer` is the last of those
        self.allowed_by_approvals: set[str] = set()
        self.error: str | None = None
        self.has_notes = False  # some step has failed or reported an entry
        self.has_outputs = False  # some step with `outputs` has succeeded
        self.names: set[str] = set()  # of every step and agent that has been in the run
        self.parsed: dict[tuple[object, str], Any] = {}  # texts that references have entered, by parser
        self.undos = 0
        self._added = 0
        self._paused_at = 0.0
        self._begin_try(0)
        for log in logs:
            self.apply(log)

    def _begin_try(self, time: float) -> None:
        """Starts afresh what is counted per try, which a `retry` begins."""
        self.since = time  # moves on by the time spent waiting for people
        self.first_seq = self.seq
        self.rounds_before = len(self.rounds)
        self.tokens_before, self.cost_before = self.usage.total_tokens, self.usage.cost
        self.halted = False
        self.stopping: e.Stopping | None = None
        self.verdict: tuple[bool, str] | None = None
        self.draft: list[str] = []

    @property
    def plan(self) -> list[StepState]:
        """The steps without their items and children."""
        return [state for state in self.steps.values() if not state.parent]

    def conversation_of(self, step_id: str | None) -> Conversation:
        """The run's own, or that of a step's `request`."""
        return self.steps[step_id].conversation if step_id else self.conversation

    def pipeline_of(self, caller: StepState) -> SubPipeline:
        return self.spec.pipelines[caller.step.pipeline or ""]

    def ancestors_of(self, states: Iterable[StepState]) -> set[StepState]:
        """All that any of these steps comes after."""
        found, todo = set[StepState](), list(states)
        while todo:
            for name in todo.pop().step.after:
                if (state := self.steps.get(name)) and state not in found:
                    found.add(state)
                    todo.append(state)
        return found

    def stops(self, state: StepState) -> bool:
        """Whether the run is stopping, and this step with it."""
        return self.stopping is not None and (self.stopping.is_final or not state.cleans_up)

    def holds(self, state: StepState) -> bool:
        """False for a step that has left the run, though its agent may still speak of it."""
        return self.ended is None and self.steps.get(state.step.id) is state

    def apply(self, log: WorkflowLog) -> None:
        self.fold(e.event_of(log), log.seq, log.time)

    def fold(self, event: e.Event, seq: int, time: float) -> None:
        self.seq = seq
        if isinstance(event, (e.Progressed, e.Logged)):
            return
        if isinstance(event, e.Called):
            return self._count(event)
        if isinstance(event, e.Shown):
            return self._note_shown(event)
        if isinstance(event, e.Undone):
            return self._note_undone(event)
        if self.status == "waiting":
            self.status = "running"
            self.since += time - self._paused_at
            self.clock.start(time)
        if isinstance(event, e.StepEvent):
            state = self.steps[event.step_id]
            self.exposure.note(state, event)
            self._fold_step(state, event, time)
        elif isinstance(event, e.Reset):
            self._reset(event)
        else:
            self._fold_run(event, time)

    def _count(self, event: e.Called) -> None:
        self.call_ids.add(event.call.id)
        self.usage.add(event.call.usage)
        self.usage_by_model.setdefault(event.call.model, Usage()).add(event.call.usage)
        if event.attempt is None:
            self._counts_own_calls = True
        elif state := self.steps.get(event.step_id or ""):
            state.spend(event.call.usage)

    def _note_undone(self, event: e.Undone) -> None:
        self.undos += 1
        for name in self.steps.keys() & event.steps:
            self.steps[name].is_undone = True

    def _note_shown(self, event: e.Shown) -> None:
        if wait := self.steps[event.step_id].wait:
            wait.shown, wait.refused = event.state, (*wait.refused, event.refused)

    def _fold_run(self, event: e.RunEvent, time: float) -> None:
        match event:
            case e.Accepted():
                self.spec = event.spec
                self.exposure.begin(event.spec)
                self.created = self.since = time
                self.clock.start(time)
                self.conversation.complete = not self.spec.query
            case e.Planned():
                self._plan(event)
            case e.Advised():
                self.advice = {"mode": event.mode, "reasons": event.reasons, "followed": event.followed}
            case e.Finished():
                self.status, self.ended = event.status, time
                self.clock.stop(time)
                self.error = event.message or None
                if event.status == "succeeded" or event.output is not None:
                    self.answer, self.inexact, self.has_earlier_answer = event.output, event.inexact, False
                self.draft = []
            case e.Thinking():
                self.thinking[event.step_id] = event.phase
                if event.phase in ("plan", "answer"):
                    self.conversation_of(event.step_id).complete = False
            case e.Thought():
                self._take_thought(event)
            case e.Drafted():
                if event.restart:
                    self.draft = []
                self.draft.append(event.output)
            case e.RoundBegan():
                number = len(self.rounds) + 2
                self.rounds.append(
                    RoundView(round=number, action=event.action, message=event.message, rejected=[])
                )
                self.verdict = None
            case e.Paused():
                self.status, self._paused_at = "waiting", time
                self.clock.stop(time)
            case e.Stopping():
                self.stopping = event
                self.thinking = {
                    id: phase for id, phase in self.thinking.items() if id and not self.stops(self.steps[id])
                }
            case e.Reopened():
                self.spec = event.spec
                self._keep_answer()
                self.status, self.error, self.ended = "running", None, None
                self.exposure.begin(event.spec)
                self.conversation.reopen()
                self.clock.start(time)
                self._begin_try(time)
            case e.Forked():
                self._inherit(event.output, time)
            case _:
                assert_never(event)

    def _keep_answer(self) -> None:
        """The answer of a run that succeeded stands until a retry has another."""
        if self.status == "succeeded":
            self.earlier_answers.append({"answer": self.answer, "ended": self.ended or 0})
            self.has_earlier_answer = True
        elif not self.has_earlier_answer:
            self.answer = self.inexact = None

    def _inherit(self, history: list[WorkflowLog], time: float) -> None:
        """The steps and what they have read come along. Time, spending and answers are each run's own."""
        seq, created = self.seq, self.created
        for log in history:
            self.apply(log)
        self.seq, self.created = seq, created
        self.clock, self.usage = Clock(), Usage()
        self.clock.start(created)
        self.answer, self.inexact, self.earlier_answers, self.has_earlier_answer = None, None, [], False
        self.allowed_by_approvals.clear()
        self.undos = 0
        self._begin_try(time)
        for state in self.steps.values():
            state.usage, state.is_inherited = None, state.status != "pending"

    def _fold_step(self, state: StepState, event: e.StepEvent, time: float) -> None:
        match event:
            case e.Started():
                state.begin(event, time)
                self._move(state, "running")
                self.changed.extend(state.children)  # those of an attempt that was lost
                if state.step.pipeline is not None:
                    is_troubled = not all(each.clears or each.status in OPEN for each in state.children)
                    state.own_frame = Frame(event.output or {}, self.pipeline_of(state).request, is_troubled)
                if state.step.works_through_children:
                    self.changed.append(state)
            case e.Completed():
                state.cached, state.made = event.cached, event.report.made if event.report else None
                self.has_outputs |= bool(state.step.outputs)
                if event.input is not None:
                    state.input = event.input
                self._end(state, event, time, "succeeded", clears=True)
            case e.Failed():
                is_refused_repair = state.step.repairs and event.cause in TURNED_DOWN
                tolerated = state.step.continue_on_failure and not is_refused_repair
                self._end(state, event, time, "failed", clears=tolerated)
            case e.Skipped():
                self._end(state, event, time, "skipped", clears=event.cause == "when")
            case e.Cancelled():
                self._end(state, event, time, "cancelled", clears=False)
            case e.Expanded():
                self._expand(state, event.output, time)
            case e.Waiting():
                state.input, state.risk = event.input, event.risk
                self._move(state, "waiting")
                state.wait = Wait(event.kind, event.message, event.template, event.ref, self.seq, event.state)
            case e.Approved():
                self._approve(state, event)
            case e.Rejected():
                self._note_rejected_repair(state, event.message)
                if self._answer_agent(state, None, event.message):
                    state.cause = event.cause
            case e.Replied():
                self._answer_agent(state, event.output, None)
            case e.Released():
                state.is_released = True
                self.changed.append(state)
            case e.Edited():
                state.step, state.input, state.composed, state.is_edited = event.step, None, None, True
            case _:
                assert_never(event)

    def _plan(self, event: e.Planned) -> None:
        new = []
        for step in event.steps:
            if known := self.steps.get(step.id):
                known.step = step
                if event.edited:
                    known.written = step
                    for each in (known, *(child for child in known.children if child.item)):
                        each.is_edited = False
            else:
                new.append(self._add(step))
        if len(new) == len(event.steps):
            self._wire(new)
        else:
            self._rewire(self.steps[event.steps[0].id].caller)

    def _add(self, step: Step) -> StepState:
        state = self.steps[step.id] = StepState(step, step, self._added, len(self.rounds) + 1, step.risk)
        self._added += 1
        self.names.update((step.id, step.agent))
        if step.parent:
            state.parent = self.steps[step.parent]
            state.parent.children.append(state)
            state.parent.open += 1
        state.turn = (state.owner or self).conversation.current
        return state

    def _wire(self, states: Iterable[StepState]) -> None:
        """Links steps to their dependencies."""
        for state in states:
            for name in state.step.after:
                if dependency := self.steps.get(name):
                    dependency.dependents.append(state)
                    state.unmet += not dependency.clears
            if not state.unmet:
                self.changed.append(state)

    def _rewire(self, caller: StepState | None) -> None:
        """The steps of a sub-pipeline wait only for each other."""
        states = caller.children if caller else self.steps.values()
        for state in states:
            state.dependents, state.unmet = [], 0
        self._wire(states)

    def _expand(self, state: StepState, values: list[Any] | None, time: float) -> None:
        """Without new items, the earlier ones stay, and those still to run take the current definition."""
        for position, value in enumerate(values or ()):
            item = self._add(state.step.as_item(f"{state.step.id}.{position + 1}"))
            item.item = (position, value)
        for item in state.children:
            if item.status == "pending":
                if values is None and not item.is_edited:
                    item.step = state.step.as_item(item.step.id)
                self.changed.append(item)
        state.attempts += 1
        state.started, state.ended, state.error, state.brief = time, None, None, None
        self._move(state, "running")
        self.changed.append(state)

    def _end(self, state: StepState, event: e.StepEnd, time: float, status: StepStatus, clears: bool) -> None:
        state.result = [item.result for item in state.children] if event.collected else event.output
        if event.report or event.message != state.error:  # otherwise it is the same failure, told again
            state.traceback = event.report.traceback if event.report else ""
        state.error = (event.message or status) if status in ("failed", "cancelled") else None
        state.cause = event.cause if isinstance(event, e.Failed) else ""
        state.ended, state.summary = time, ""
        if event.report or state.entries or state.inexact:
            state.take(event.report or Report())
        if event.report and event.report.usage:
            rest = event.report.usage.beyond(event.report.counted)
            self.usage.add(rest)
            state.spend(rest)
        self._move(state, status, clears)
        self.has_notes |= bool(state.error or state.entries)
        if not clears:
            self._hold_back(state, runs_again=isinstance(event, e.Failed) and event.again)

    def _hold_back(self, state: StepState, runs_again: bool) -> None:
        # A person's "no" holds back only what depends on it.
        is_fault = bool(state.error) and not runs_again and state.cause not in TURNED_DOWN
        halts = is_fault and self.spec.mode == "pipeline"
        if state.caller and (frame := state.caller.own_frame):
            frame.is_troubled = True
            frame.halted |= halts
        elif state.error and not state.parent:
            self.broken[state.step.id] = state
            self.halted |= halts

    def _approve(self, state: StepState, event: e.Approved) -> None:
        if event.risk:
            state.risk = event.risk
            return
        if event.allow_agent:
            self.spec = self.spec.model_copy(update={"allow": [*self.spec.allow, state.leave]})
            self.allowed_by_approvals.add(state.leave)
        if self._answer_agent(state, event.state, None):
            return
        if event.step:
            state.step, state.input, state.composed = event.step, event.input, None
            state.is_edited = True
        state.approved, state.approved_state = (state.input,), event.state
        self._move(state, "pending")

    def _note_rejected_repair(self, state: StepState, message: str) -> None:
        """Its round keeps it, since the next round drops the step."""
        if state.round > 1:
            rejected = RejectedStep(id=state.step.id, input=state.input, message=message)
            self.rounds[state.round - 2]["rejected"].append(rejected)

    def _answer_agent(self, state: StepState, result: Any, error: str | None) -> bool:
        """False unless the step waits on a request of its running agent."""
        if not (state.wait and state.wait.ref):
            return False
        state.replies[state.wait.ref] = (result, error)
        self._move(state, "running")
        return True

    def _reset(self, event: e.Reset) -> None:
        is_fresh = event.why in ("loop", "fresh")
        for name in event.steps:
            state = self.steps[name]
            state.reset(event.why, closes_loop=name == event.step_id)
            goes_on = state.step.works_through_children and not is_fresh
            if event.why != "lost" and not goes_on:  # a step that was lost gets its children back
                self._drop_children(state, is_fresh)
            self._move(state, "pending")
        for old, new in event.replaced.items():
            self.steps[old].replaced_by = new
            self.broken.pop(old, None)
            if new is None:
                self.broken[old] = self.steps[old]
        if event.drop:
            caller = self.steps[event.drop[0]].caller
            self._drop([self.steps[name] for name in event.drop])
            if caller:
                caller.children = [child for child in caller.children if child.step.id in self.steps]
                caller.open = sum(child.status in OPEN for child in caller.children)
            self._rewire(caller)
        if event.turns is not None:
            del self.conversation.turns[event.turns :]

    def _drop_children(self, state: StepState, is_fresh: bool) -> None:
        """A tool call that changed something stays, so that the next attempt finds it done."""
        calls = [] if is_fresh else [child for child in state.children if not child.item]
        done = {call: None for call in calls if call.clears and call.has_effects}
        self._drop([child for child in state.children if child not in done])
        state.children, state.open = list(done), 0

    def _drop(self, states: list[StepState]) -> None:
        for state in states:
            self._drop(state.children)
            state.status = "cancelled"
            for index in (self.steps, self.running, self.waiting, self.broken):
                index.pop(state.step.id, None)

    def _take_thought(self, event: e.Thought) -> None:
        del self.thinking[event.step_id]
        if not self._counts_own_calls:
            self.usage.add(event.usage.beyond())
        if event.failed:
            return
        if event.phase in ("plan", "answer"):
            conversation = self.conversation_of(event.step_id)
            conversation.complete = True
            turn = event.turn or Turn(goes_on=event.phase == "plan")  # as version 0.1 stored it
            if turn.goes_on:
                conversation.turns.append(turn)
            self.changed.extend(state for state in self.steps.values() if state.status == "pending")
            if event.step_id:
                self.changed.append(self.steps[event.step_id])
        elif event.phase == "compose" and event.step_id:
            state = self.steps[event.step_id]
            state.composed = event.output
            self.changed.append(state)
        elif event.phase == "judge":
            self.verdict = (event.output, event.message)

    def _move(self, state: StepState, status: StepStatus, clears: bool = False) -> None:
        """Sets a step's status, and keeps every count that follows from it."""
        name, was = state.step.id, state.status
        if was == "running":
            del self.running[name]
        elif was == "waiting":
            del self.waiting[name]
        elif was != "pending":
            self.broken.pop(name, None)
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


_NO_SPEC = RunSpec()
