"""Decides what a run does next. A pure state machine: no dora, SQLite, clock or model is inside."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.protocol.messages import Report, WorkflowLog
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.common.protocol.views import WaitKind
from switchboard.common.text import as_text, clip
from switchboard.router.plan import conditions
from switchboard.router.plan.templates import render
from switchboard.router.run import inputs, policy, repair, wholeness
from switchboard.router.run.live import LiveRun, Ports
from switchboard.router.run.scope import Scope
from switchboard.router.run.step_state import OPEN, REFUSALS, StepState

_MAX_CRASHES = 5
_UNKNOWN = "This step may or may not have taken effect: {}. Approve to run it again, or reject to fail it."


class Scheduler(LiveRun):
    """One run. After any call that emits events, `advance` acts on them."""

    def __init__(self, id: str, ports: Ports, events: Iterable[WorkflowLog] = ()) -> None:
        super().__init__(id, ports, events)
        self.queued: set[StepState] = set()  # ready, and waiting for a slot
        self.searching: set[StepState] = set()  # for the files that their `for_each` names
        self.admitted: dict[StepState, set[StepState]] = {}  # the items that count against `max_parallel`
        self.backlog: dict[StepState, deque[StepState]] = {}
        self.asks: dict[StepState, dict[str, Any]] = {}  # requests behind the one that a step waits on
        self.streams: dict[StepState, int] = {}  # the attempt that streams the run's answer, or 0
        for state in (*self.running.values(), *self.waiting.values()):
            if state.item and state.parent:
                self.admitted.setdefault(state.parent, set()).add(state)

    def accept(self, spec: RunSpec, steps: list[Step]) -> None:
        self.emit("accepted", input=spec.query or None, message=spec.name, spec=spec)
        if steps:
            self.emit("planned", steps=steps)

    def advance(self) -> None:
        if self.ended is not None:
            return
        if not (self.complete or self.thinking or self.stopping):
            self.think("plan")
        if self.complete and self.advice is None:
            steps = [state.step for state in self.plan]
            self.emit("advice", **policy.advise(self.spec, steps, self.ports.recent_failures(self)))
        while self.ended is None:
            while self.changed:
                self._look_at(self.changed.popleft())
            if self.halted or self.stopping:
                self.queued = {state for state in self.queued if self._may_start(state)}
                self.searching.clear()
            if self.queued or self.searching or self.thinking:
                return
            if any(not state.open for state in self.running.values()):
                return
            if any(state.attempts or self._may_start(state) for state in self.waiting.values()):
                return self.emit("paused") if self.status != "waiting" else None
            repair.conclude(self)

    def _may_start(self, state: StepState) -> bool:
        if state.parent:
            held = self.stopping or (self.halted and state.item)
            return not held and state.parent.status in ("running", "waiting")
        return not (state.unmet or self.stopping or self.halted or self.spec.plan_only)

    def _look_at(self, state: StepState) -> None:
        try:
            if state.status == "pending":
                if state not in self.queued and state.step.id not in self.thinking and self._may_start(state):
                    self._prepare(state)
            elif state.status == "running":
                if state.step.for_each is not None and not state.open:
                    self._join_items(state)
            elif state.parent and state.status != "waiting":
                self._child_ended(state.parent, state)
        except InputError as error:
            self.end(state, error=str(error), cause="permanent")

    def _prepare(self, state: StepState) -> None:
        """Takes a step whose dependencies are done through every gate, to its agent's queue."""
        step = state.step
        if (not self.complete and step.risk != "read" and not state.parent) or self.overspent():
            return
        if step.when is not None and not self._holds(step.when, state):
            self.end(state, skip=f"`when` is false: {step.when}")
        elif step.for_each is not None:
            self._expand(state)
        elif state.item and step.max_parallel and not self._admit(state, step.max_parallel):
            return
        elif step.question is not None:
            question = step.question if step.literal else render(step.question, Scope(self, state))
            self.wait(state, "question", as_text(question))
        elif not step.agent:
            if step.approve and not state.approved:
                return self.wait(state, "approval", "This step asks for approval.")
            self._pass_on(state)
        elif step.compose is not None and state.composed is None:
            if not step.literal:
                capability = self.ports.catalog.select(step.agent, step.input)
                wholeness.check_input(step.input, Scope(self, state), capability)
            self.think("compose", state)
        elif (step.author == "person" and not step.approve) or self._cleared(state):
            self.queued.add(state)
            retries = state.resets.count("retries") if state.resets[-1:] == ("retries",) else 0
            self.ports.queue(self, state, retries and min(0.1 * 2 ** min(retries - 1, 7), 10))

    def _pass_on(self, state: StepState) -> None:
        """A step that only joins others has the last one's result, and what is wrong with it."""
        scope = Scope(self, state)
        last = [] if state.item else scope.dependencies()[-1:]
        flaws = last[0].inexact if last else {}
        self.end(state, scope.previous(), report=Report(inexact=flaws) if flaws else None)

    def _holds(self, condition: str, state: StepState) -> bool:
        return conditions.holds(condition, wholeness.for_testing(Scope(self, state)))

    def _cleared(self, state: StepState) -> inputs.Resolved | None:
        """The step's input, unless it must first wait for a person to approve exactly that."""
        resolved = inputs.resolve(self, state, self.ports.catalog)
        reason = policy.approval_reason(self.spec, state.step, resolved.capability.risk)
        if reason is None or state.approved == (resolved.shown,):
            return resolved
        self.wait(state, "approval", reason)
        return None

    def wait(self, state: StepState, kind: WaitKind, message: str) -> None:
        input, template, risk = state.input, None, state.risk
        if state.step.agent and kind != "question":
            try:
                capability, template, input, _ = inputs.resolve(self, state, self.ports.catalog)
                risk = capability.risk
            except InputError:  # the agent of a lost step may be gone, and the person must still decide
                pass
        self.emit("waiting", state, input, message=message, kind=kind, risk=risk, template=template)

    def start(self, state: StepState, worker: str, incarnation: str) -> str | None:
        """Gives a queued step to a worker that has a free slot. Returns the row to send, if it still runs."""
        if not self.dequeue(state):
            return None
        try:
            if (resolved := self._cleared(state)) is None:
                return None
            attempt = state.attempts + 1
            row = inputs.message_row(self, state, resolved, attempt)
        except InputError as error:
            self.end(state, error=str(error), cause="permanent")
            return None
        shown, risk = inputs.shortened(resolved.shown, row), resolved.capability.risk
        self.emit("started", state, shown, attempt=attempt, risk=risk, worker=worker, incarnation=incarnation)
        return row

    def dequeue(self, state: StepState) -> bool:
        if state not in self.queued:
            return False
        self.queued.remove(state)
        return state.status == "pending" and self._may_start(state)

    def end(
        self,
        state: StepState,
        result: Any = None,
        error: str | None = None,
        report: Report | None = None,
        cause: str = "",
        skip: str = "",
    ) -> None:
        """Ends an attempt, and has the step run again if its `retries` or its `until` say so."""
        if not self.holds(state):
            return
        step = state.step
        data: dict[str, Any] = {}
        if state.status != "pending" and state.started:
            data["seconds"] = round(self.ports.now() - state.started, 6)
        if report:
            data["report"] = report
        if error is not None and step.for_each is None and cause not in REFUSALS:
            cause = _refusal(state) or cause or ("permanent" if report and not report.retryable else "")
        loop = False
        tolerated = step.continue_on_failure and cause not in REFUSALS
        if step.until and not self.stopping and (error is None or tolerated):
            loop, problem = self._must_repeat(state, result, error, report, skip)
            error, cause = (problem, "permanent") if problem else (error, cause)
        if step.for_each is not None and state.status == "running":
            result, data["collected"] = None, True
        again = False
        if error is None and skip:
            self.emit("skipped", state, None, result, skip, **data, cause="when")
        elif error is None:
            self.emit("completed", state, None, result, **data)
        elif self.stopping or (state.parent and state.parent.status not in OPEN):
            self.emit("cancelled", state, None, result, error, **data)
        else:
            again = not cause and step.for_each is None and state.resets.count("retries") < step.retries
            self.emit("failed", state, None, result, error, **data, cause=cause, again=again)
        self.asks.pop(state, None)
        for child in state.children if state.open else ():
            self.interrupt(child, f"{step.id} ended first.")
        if again:
            self.emit("reset", why="retries", steps=[step.id])
        elif loop and step.until:
            self.emit("reset", state, why="loop", steps=[*step.until.repeat, step.id])

    def _must_repeat(
        self, state: StepState, result: Any, error: str | None, report: Report | None, skip: str
    ) -> tuple[bool, str]:
        """Whether to go round again, or else why the step fails."""
        assert state.step.until
        until = state.step.until
        ended = replace(state, result=result, error=error, status="succeeded")
        ended.inexact = report.inexact if report else {}
        ended.status = "skipped" if skip else "failed" if error else "succeeded"
        try:
            if self._holds(until.condition, ended):
                return False, ""
        except InputError as problem:
            return False, str(problem)
        if state.loops + 1 < until.max:
            return True, ""
        return False, f"`until` is still false after {until.max} passes: {until.condition}"

    def lost(self, state: StepState, why: str) -> None:
        """The agent that held a step is gone. Only a step that changed nothing is sent again unasked."""
        if self.stopping or not self.holds(state) or (state.parent and state.parent.status not in OPEN):
            self.end(state, error=why)
        elif state.status == "waiting":
            return  # the person's answer finds the agent gone, and comes back here
        elif state.has_effects:
            self.wait(state, "unknown", _UNKNOWN.format(why))
        elif state.resets.count("lost") >= _MAX_CRASHES:
            self.end(state, error=f"{why}, {_MAX_CRASHES + 1} times during this step.", cause="permanent")
        else:
            self.emit("reset", message=why, why="lost", steps=[state.step.id])

    def _expand(self, state: StepState) -> None:
        if state.children:
            return self.emit("expanded", state)
        items = inputs.items_of(self, state)
        if not isinstance(items, str):
            self._add_items(state, items)
        elif state not in self.searching:
            self.searching.add(state)
            self.ports.find_files(self, state, items)

    def found(self, state: StepState, pattern: str, files: list[str] | InputError) -> None:
        """Takes the outcome of `Ports.find_files`."""
        if state not in self.searching:
            return
        self.searching.remove(state)
        if not (self.holds(state) and state.status == "pending" and self._may_start(state)):
            return
        try:
            if isinstance(files, InputError):
                raise files
            if not files:
                self.emit("log", state, message=f"No file matches {pattern}, so there is nothing to do.")
            self._add_items(state, files)
        except InputError as error:
            self.end(state, error=str(error), cause="permanent")

    def _add_items(self, state: StepState, items: list[Any]) -> None:
        self.make_room(len(items))
        self.emit("expanded", state, output=items, message=f"{len(items)} items")

    def _admit(self, item: StepState, limit: int) -> bool:
        assert item.parent
        admitted = self.admitted.setdefault(item.parent, set())
        if item in admitted or len(admitted) < limit:
            admitted.add(item)
            return True
        self.backlog.setdefault(item.parent, deque()).append(item)
        return False

    def _child_ended(self, parent: StepState, child: StepState) -> None:
        if child.item is None:
            if self.holds(child):
                self.answer_call(parent, child)
            return
        admitted, backlog = self.admitted.get(parent, set()), self.backlog.get(parent)
        admitted.discard(child)
        while backlog and len(admitted) < (child.step.max_parallel or len(self.steps)):
            if (item := backlog.popleft()).status == "pending":
                admitted.add(item)
                self.changed.append(item)
        if not parent.open:
            self.changed.append(parent)

    def answer_call(self, parent: StepState, child: StepState) -> None:
        caller, error = self.ports.catalog.agents.get(parent.step.agent), child.error
        if error is None and not (caller and caller.uses_model):
            error = wholeness.why_withheld([child]) or None
        self.ports.reply(self, parent, child.step.id.rpartition(".")[2], child.result, error)

    def _join_items(self, state: StepState) -> None:
        self.admitted.pop(state, None)
        self.backlog.pop(state, None)
        failed = [item for item in state.children if item.status != "succeeded"]
        error, cause = None, ""
        if failed:
            first = f"{failed[0].step.id}: {clip(failed[0].error or failed[0].status, 2000)}"
            error = f"{len(failed)} of {len(state.children)} items failed. {first}"
            causes = {item.cause for item in failed}
            cause = next(each for each in (*REFUSALS, "", "permanent") if each in causes)
        self.end(state, [item.result for item in state.children], error, cause=cause)


def _refusal(state: StepState) -> str:
    """A person's "no" to a step or its tool calls, or a call still under way, rules out a retry."""
    causes = {state.cause if state.status == "running" else ""}
    for child in state.children:
        causes.add(child.cause if child.status not in OPEN else "unknown" if child.has_effects else "")
    return next((cause for cause in REFUSALS if cause in causes), "")
