"""Decides what one run does next. It changes the run only by events, and the world only through `Ports`.

The public methods are all that can come from outside. After any of them, `advance` acts on what changed.
The modules beside this one only look at a run, and say which events should follow.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.protocol import commands as c
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import LogFields, Preview, Report, Usage, WorkflowLog
from switchboard.common.protocol.plan import RunSpec, Step, Turn
from switchboard.common.protocol.views import WaitKind
from switchboard.common.text import as_text
from switchboard.router.plan.templates import render
from switchboard.router.run import (
    approvals,
    children,
    cleanup,
    endings,
    freshness,
    holds,
    inputs,
    model_replies,
    policy,
    repair,
    retry,
    sub_pipelines,
    turn_taking,
    turns,
    wholeness,
)
from switchboard.router.run.announcements import Announcements
from switchboard.router.run.ports import Ports, Verdict
from switchboard.router.run.scope import Scope
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import OPEN, StepState

_MAX_CRASHES = 5
_REMEMBER = "Keep this as a preference for later requests?"
_UNKNOWN = "This step may or may not have taken effect: {}. Approve to run it again, or reject to fail it."


class Scheduler:
    def __init__(self, run: Run, ports: Ports) -> None:
        self.run = run
        self.announcements = Announcements(run, ports)
        self._ports = ports
        self._queued: set[StepState] = set()  # ready, and waiting for a slot
        self._searching: set[StepState] = set()  # for the files that their `for_each` names
        self._checking: set[StepState] = set()  # whether they are up to date
        self._stale: dict[StepState, str] = {}  # those that are not, with why, until they start
        self._items = children.ItemLimits(run)
        self._callers: dict[StepState, None] = {}  # in whose sub-pipelines something has changed
        self._sifted: object = None  # what held steps back when the two sets were last sifted
        self._asks: dict[StepState, dict[str, Any]] = {}  # requests behind the one that a step waits on
        self._drafting: dict[StepState, int | None] = {}  # the attempt that last streamed the run's answer

    # The run as a whole.

    def accept(self, spec: RunSpec, steps: list[Step]) -> None:
        self.emit(e.Accepted(spec, input=spec.query or None, message=spec.name))
        if steps:
            self.emit(e.Planned(steps))

    def advance(self) -> None:
        run = self.run
        if run.ended is not None:
            return
        if not (run.conversation.complete or run.thinking or run.stopping):
            self._carry_out([turns.Request(run).thinking()])
        if run.conversation.complete and run.advice is None:
            steps = [state.step for state in run.plan]
            self.emit(e.Advised(**policy.advise(run.spec, steps, self._ports.recent_failures(run))))
        while run.ended is None:
            self._look_at_changes()
            if self.announcements.held:
                self._announce()
            self._sift()
            if self._has_work_under_way():
                return
            if any(holds.is_busy(run, state) for state in run.waiting.values()):
                if run.status != "waiting":
                    self.emit(e.Paused())
                return
            if run.spec.has_turns and not run.stopping:
                self._carry_out(turn_taking.after_steps(turns.Request(run), self._ports.catalog))
            else:
                self._carry_out(repair.conclude(run, self._ports.now()))

    def stop(self, status: e.Outcome, reason: str) -> None:
        """The run ends once its running steps have, and then its clean-up."""
        if self.run.stopping is None:
            self._stop(e.Stopping(status, reason), reason)

    def cancel(self) -> None:
        """For a run that is stopping already, this can only be meant for its clean-up."""
        stopping = self.run.stopping
        if stopping is None:
            self.stop("cancelled", "Cancelled by a person.")
        elif cleanup.is_under_way(self.run):
            self._stop(replace(stopping, is_final=True), cleanup.STOPPED)

    def heed_budgets(self, state: StepState | None = None) -> bool:
        """Stops a run that is past one. Returns whether it may go on, or else this step."""
        if self.run.stopping is None and (reason := policy.overspent(self.run, self._ports.now())):
            done = f" {turns.Request(self.run).done()}" if self.run.spec.has_turns else ""
            self.stop("failed", reason + done)
        return not self.run.stops(state) if state else self.run.stopping is None

    def finish(self, event: e.Finished) -> None:
        if event.status != "succeeded":
            self._carry_out(endings.close(self.run.steps.values(), "The run ended before this step."))
        self.emit(event)

    def retry(self, command: c.Retry, edited: tuple[RunSpec, list[Step]] | None) -> None:
        remade = self._ports.remade(self.run) if self.run.has_outputs else {}
        self._carry_out(retry.retry(self.run, command, edited, self._ports.catalog, remade))

    # From people.

    def answer(
        self, command: c.Approve | c.Reject | c.Answer, current: approvals.Current | None = None
    ) -> None:
        current = current or approvals.Current()
        if isinstance(command, c.Approve) and (changed := approvals.changed(self.run, command, current)):
            for state, preview in changed:
                if preview and command.version is None:
                    self.emit(e.Shown(state.step.id, preview.state, refused=command.id))
            raise approvals.refusal(changed)
        for state, wait, event in approvals.answers(self.run, command, self._ports.catalog, current):
            self.emit(event)
            if wait.ref:
                self._resume(state, wait.ref)
            elif isinstance(event, e.Replied):
                self.end(state, event.output)
            elif isinstance(event, e.Rejected):
                cause: e.Cause = "unknown" if wait.kind == "unknown" else event.cause
                self.end(state, error=event.message, cause=cause)

    def note_shown(self, state: StepState, preview: Preview) -> None:
        """For a wait that was announced without a preview, the first that a person sees stands in."""
        if self.run.holds(state) and state.wait and state.wait.shown is None:
            self.emit(e.Shown(state.step.id, preview.state))

    # From the router's model, and its search for files.

    def take_thought(self, step_id: str | None, value: Any, error: str | None, usage: Usage) -> None:
        run, phase = self.run, self.run.thinking[step_id]
        self.emit(model_replies.thought(phase, step_id, value, error, usage))
        owner = run.steps[step_id] if step_id else None
        if error is None and isinstance(value, Turn):
            request = turns.Request(run, owner)
            self._carry_out(turn_taking.after_reply(request, value, self._has_work_under_way()))
        elif error is None:
            self._carry_out(model_replies.outcome(run, phase, step_id, value, self._ports.catalog))
        elif owner and phase != "patch":
            self.end(owner, error=error)
        else:
            self.stop("failed", model_replies.failure(run, phase, error))

    def take_files(self, state: StepState, pattern: str, files: list[str] | InputError) -> None:
        if not self._release(state, self._searching):
            return
        try:
            if isinstance(files, InputError):
                raise files
            if not files:
                self.emit(e.Logged(f"No file matches {pattern}, so there is nothing to do.", state.step.id))
            self.emit(children.expansion(self.run, state, files))
        except InputError as error:
            self.end(state, error=str(error), cause="permanent")

    def take_verdict(self, state: StepState, verdict: Verdict) -> None:
        if not self._release(state, self._checking):
            return
        if verdict.why:
            self._stale[state] = verdict.why
            self.run.changed.append(state)
        else:
            self.end(state, verdict.result, report=verdict.report, cached=verdict)

    # From the dispatcher.

    def start(self, state: StepState, worker: str, incarnation: str, skipped: int = 0) -> str | None:
        """Gives a queued step to a worker that has a free slot. Returns the row to send, if it still runs.

        `skipped` counts the attempts that the worker got from an earlier router, and the journal lacks.
        """
        if not self._release(state, self._queued):
            return None
        attempt = state.attempts + skipped + 1
        try:
            if (resolved := self._approved_input(state)) is None:
                return None
            copy = policy.copy_for(self.run, state, resolved)
            row = inputs.message_row(self.run, state, resolved, attempt, copy, self._ports)
        except InputError as error:
            self.end(state, error=str(error), cause="permanent")
            return None
        shown, risk = inputs.shortened(resolved.shown, row), resolved.capability.risk
        if copy:
            risk = state.risk if copy == state.copy else "read"
        why = self._stale.pop(state, "")
        started = e.Started(state.step.id, shown, attempt, risk, worker, incarnation, message=why, copy=copy)
        started.atomic = resolved.capability.action.atomic
        self.emit(started)
        return row

    def cannot_start(self, state: StepState, why: str) -> None:
        if self._release(state, self._queued):
            self.end(state, error=why, cause="permanent")

    def row_again(self, state: StepState) -> str:
        """The message of a step's current attempt, for an agent that never got it."""
        resolved = inputs.resolve(self.run, state, self._ports.catalog)
        return inputs.message_row(self.run, state, resolved, state.attempts, state.copy, self._ports)

    def end(
        self,
        state: StepState,
        result: Any = None,
        error: str | None = None,
        report: Report | None = None,
        cause: e.Cause = "",
        skip: str = "",
        cached: Verdict | None = None,
    ) -> None:
        """Ends an attempt, and has the step run again if its `retries` or its `until` say so."""
        if not self.run.holds(state):
            return
        self.announcements.held.pop(state, None)
        may_wait_again = not (self.run.stops(state) or state.is_orphan)
        if error == approvals.OUTDATED and may_wait_again:
            return self.emit(e.Reset("outdated", [state.step.id], message=error))
        if report and report.needs_outside and state.copy and may_wait_again:
            return self.emit(e.Reset("outside", [state.step.id], message=error or ""))
        attempt = endings.Attempt(result, error, report, cause, skip, cached)
        ending, reset = endings.end(self.run, state, attempt, self._ports.now())
        self.emit(ending)
        self._asks.pop(state, None)
        if state.open:
            for child in state.children:
                self._interrupt(child, f"{state.step.id} ended first.")
        if reset:
            self.emit(reset)
        elif state.is_released:
            self._carry_out(cleanup.release(self.run, state.dependents))

    def lost(self, state: StepState, why: str) -> None:
        """The agent that held a step is gone. A step is sent again unasked only if it cannot act twice."""
        self.announcements.held.pop(state, None)
        if self.run.stops(state) or not self.run.holds(state) or state.is_orphan:
            self.end(state, error=why)
        elif state.status == "waiting":
            return  # the person's answer finds the agent gone, and comes back here
        elif state.copy and state.cause:  # a person has turned its changes down
            self.end(state, error=next(error for _, error in state.replies.values() if error))
        elif state.has_effects and not state.is_atomic:
            self._wait(state, "unknown", _UNKNOWN.format(why))
        elif state.resets.count("lost") >= _MAX_CRASHES:
            self.end(state, error=f"{why}, {_MAX_CRASHES + 1} times during this step.", cause="permanent")
        else:
            self.emit(e.Reset("lost", [state.step.id], message=why))

    # From a running agent.

    def ask(self, state: StepState, ref: str, request: dict[str, Any]) -> None:
        """A question or, with a `risk`, a request for approval."""
        waiting = approvals.agents_request(state, ref, request)
        if ref in state.replies or approvals.is_granted(self.run, state, request):
            if waiting.risk != state.risk:
                self.emit(e.Approved(state.step.id, risk=waiting.risk))
            self._ports.reply(state, ref, *state.replies.get(ref, (None, None)))
        elif earlier := state.wait or self.announcements.held.get(state):
            if earlier.ref != ref:
                self._asks.setdefault(state, {})[ref] = request
        elif waiting.kind == "approval":
            self.announcements.hold(state, waiting)
            self._announce()
        else:
            self.emit(waiting)

    def call(self, parent: StepState, ref: str, request: dict[str, Any]) -> None:
        """A child's id comes from the request, so a request that is sent again finds the same child."""
        known = self.run.steps.get(f"{parent.step.id}.{ref}")
        if known is None:
            self.emit(e.Planned([children.called_step(self.run, parent, ref, request, self._ports.catalog)]))
        elif known.status not in OPEN:
            self._answer_call(parent, known)

    def stream(self, state: StepState, text: str) -> None:
        """A step's text is the answer's if the step was the plan's last when it began to stream."""
        if state not in self._drafting:
            self._drafting[state] = 0 if policy.gives_answer(self.run, state) else None
        if (earlier_attempt := self._drafting[state]) is None:
            return self.emit(e.Progressed(state.step.id, text))
        self._drafting[state] = state.attempts
        self.emit(e.Drafted(text, restart=earlier_attempt != state.attempts and bool(self.run.draft)))

    # Events.

    def emit(self, event: e.Event) -> None:
        run, fields = self.run, e.log_fields(event)
        state = run.steps.get(fields["step_id"])
        log: LogFields = {
            "workflow_id": run.id,
            "node_id": (state and state.step.agent) or "router",
            "step_index": state.index if state else 0,
            "total_steps": len(run.steps) or (len(event.steps) if isinstance(event, e.Planned) else 0),
            "seq": run.seq + 1,
            "time": self._ports.now(),
            **fields,
        }
        run.fold(event, log["seq"], log["time"])
        self._ports.record(run, event, log)

    def pass_on(self, log: WorkflowLog) -> None:
        """An agent's own event joins the run's as it is."""
        event, seq = e.event_of(log), self.run.seq + 1
        self.run.fold(event, seq, log.time)
        self._ports.record(self.run, event, dict(log) | {"seq": seq})

    def _carry_out(self, events: Iterable[endings.Decision]) -> None:
        """Emits what another module has decided, with all that those events entail."""
        for event in events:
            match event:
                case endings.End():
                    self.end(event.state, event.result, event.error, event.report, event.cause)
                case e.Stopping():
                    self.stop(event.status, event.message)
                case e.Finished():
                    self.finish(event)
                case e.Thinking():
                    owner = None if event.phase == "patch" else self.run.steps.get(event.step_id or "")
                    if self.heed_budgets(owner):
                        self.emit(event)
                        self._ports.think(self.run, event.phase, event.step_id)
                case _:
                    self.emit(event)

    # A step's way from ready to its agent.

    def _has_work_under_way(self) -> bool:
        if self._queued or self._searching or self._checking or self.run.thinking or self.announcements.held:
            return True
        return any(not state.open for state in self.run.running.values())

    def _may_start(self, state: StepState) -> bool:
        return holds.may_start(self.run, state)

    def _sift(self) -> None:
        """Forgets the steps that a failure or a stop now holds back."""
        if (reasons := (self.run.halted, self.run.stopping)) != self._sifted:
            self._sifted = reasons
            self._queued = set(filter(self._may_start, self._queued))
            self._searching = set(filter(self._may_start, self._searching))
            self._checking = set(filter(self._may_start, self._checking))

    def _look_at_changes(self) -> None:
        """A sub-pipeline is looked at as a whole only after its steps, and once for all that have changed."""
        run = self.run
        while run.changed or self._callers:
            if run.changed:
                self._look_at(run.changed.popleft())
            elif (caller := self._callers.popitem()[0]).status == "running" and run.holds(caller):
                self._carry_out(sub_pipelines.go_on(run, caller))

    def _look_at(self, state: StepState) -> None:
        if self.run.spec.pipelines:
            self._callers |= {each: None for each in state.lineage() if each.own_frame}
        try:
            if state.status == "pending":
                is_taken = state in self._queued or state.step.id in self.run.thinking
                if not (is_taken or state in self.announcements.held) and self._may_start(state):
                    self._prepare(state)
            elif state.status == "running":
                if state.step.for_each is not None and not state.open:
                    self._join_items(state)
                elif state.step.for_each is None and state.step.request is not None:
                    self._carry_out(turn_taking.go_on(self.run, state, self._ports.catalog))
            elif state.parent and state.status != "waiting":
                self._child_ended(state.parent, state)
        except InputError as error:
            self.end(state, error=str(error), cause="permanent")

    def _prepare(self, state: StepState) -> None:
        """Takes a step whose dependencies are done through every gate, to its agent's queue."""
        run, step = self.run, state.step
        is_planned = state.owner or not state.parent
        awaits_whole_plan = (
            step.risk != "read" and is_planned and not (state.owner or run).conversation.complete
        )
        if awaits_whole_plan or not self.heed_budgets(state):
            return
        if step.when is not None and not wholeness.holds(step.when, Scope(run, state)):
            self.end(state, skip=f"`when` is false: {step.when}")
        elif step.for_each is not None:
            self._expand(state)
        elif (step.is_incremental and self._awaits_check(state)) or not self._items.admit(state):
            return
        elif step.question is not None:
            question = step.question if step.literal else render(step.question, Scope(run, state))
            self._wait(state, "question", as_text(question))
        elif not step.agent and step.approve and not state.approved:
            self._wait(state, "approval", _REMEMBER if step.remember else "This step asks for approval.")
        elif step.request is not None:
            self.emit(turn_taking.begin(run, state))
        elif step.pipeline is not None:
            self._carry_out(sub_pipelines.enter(run, state, self._ports.catalog))
        elif step.remember is not None:
            self._ports.remember(step.remember)
            self.end(state, "Remembered.")
        elif not step.agent:
            self._join(state)
        elif step.compose is not None and state.composed is None:
            inputs.check_before_composing(run, state, self._ports.catalog)
            self._carry_out([e.Thinking("compose", step.id)])
        elif (step.author == "person" and not step.approve) or self._approved_input(state):
            self._queue(state)

    def _awaits_check(self, state: StepState) -> bool:
        """Items are checked all at once, unless they run in turn and so may read each other's files."""
        if state in self._checking:
            return True
        if state in self._stale or (state.step.compose is not None and state.composed is None):
            return False
        if state.step.max_parallel != 1 or self._items.admit(state):
            self._checking.add(state)
            self._ports.check(self.run, state)
        return True

    def _queue(self, state: StepState) -> None:
        if self.run.has_outputs:
            freshness.require_own_files(self.run, state, self._ports.remade(self.run))
        if state.step.is_incremental and (other := self._ports.claim(self.run, state)):
            del self._stale[state]
            self._checking.add(state)
            return self.emit(e.Logged(f"Waits for run {other}, which uses the same outputs.", state.step.id))
        self._queued.add(state)
        self._ports.queue(self.run, state, state.pause_before_attempt)

    def _approved_input(self, state: StepState) -> inputs.Resolved | None:
        """The step's input, unless it must first wait for a person to approve exactly that."""
        resolved = inputs.resolve(self.run, state, self._ports.catalog)
        reason = policy.reason_to_wait(self.run, state, resolved, self._ports.catalog)
        if state.resets[-1:] == ("outdated",):
            reason = approvals.OUTDATED
        if reason is None or state.approved == (resolved.shown,):
            return resolved
        self._wait(state, "approval", reason)
        return None

    def _wait(self, state: StepState, kind: WaitKind, message: str) -> None:
        event = approvals.waiting(self.run, state, kind, message, self._ports.catalog)
        if kind == "approval":
            self.announcements.hold(state, event)
        else:
            self.emit(event)

    def _announce(self) -> None:
        for state, event in self.announcements.due():
            is_ready = state.status == "pending" and self._may_start(state)
            if self.run.holds(state) and (state.status == "running" if event.ref else is_ready):
                self.emit(event)

    def _resume(self, state: StepState, ref: str) -> None:
        if not self._ports.reply(state, ref, *state.replies[ref]):
            return self.lost(state, f"{state.step.agent} restarted while the step waited")
        for next_ref, request in self._asks.pop(state, {}).items():
            self.ask(state, next_ref, request)

    def _release(self, state: StepState, held: set[StepState]) -> bool:
        """Takes a step out of a wait of the scheduler's own. False if it is no longer to run."""
        if state not in held:
            return False
        held.remove(state)
        self._ports.revisit(self.run)
        return self.run.holds(state) and state.status == "pending" and self._may_start(state)

    def _stop(self, event: e.Stopping, reason: str) -> None:
        self.emit(event)
        for state in self.run.plan:
            self._interrupt(state, reason, spare_cleanup=not event.is_final)

    def _interrupt(self, state: StepState, reason: str, spare_cleanup: bool = False) -> None:
        if spare_cleanup and state.step.always:
            return
        for child in state.children:
            self._interrupt(child, reason, spare_cleanup)
        if state.is_with_agent:
            self._ports.cancel(self.run, state, reason)
        elif state.status == "waiting" or (state.status == "pending" and state.parent):
            self.emit(e.Cancelled(state.step.id, message=reason))
        elif state.status == "running":
            self.run.changed.append(state)  # it ends once its children have

    # Steps that no agent runs, and children.

    def _join(self, state: StepState) -> None:
        """A step that only joins others has the last one's result, and what is wrong with it."""
        scope = Scope(self.run, state)
        last = [] if state.item else scope.dependencies()[-1:]
        report = Report(inexact=last[0].inexact) if last and last[0].inexact else None
        self.end(state, scope.previous(), report=report)

    def _expand(self, state: StepState) -> None:
        if state.children:
            return self.emit(e.Expanded(state.step.id))
        items = inputs.items_of(self.run, state)
        if not isinstance(items, str):
            self.emit(children.expansion(self.run, state, items))
        elif state not in self._searching:
            self._searching.add(state)
            self._ports.find_files(self.run, state, items)

    def _child_ended(self, parent: StepState, child: StepState) -> None:
        if child.item:
            self.run.changed.extend(self._items.release(parent, child))
            if not parent.open:
                self.run.changed.append(parent)
        elif child.owner:
            self.run.changed.append(parent)
        elif not child.caller and self.run.holds(child):
            self._answer_call(parent, child)

    def _answer_call(self, parent: StepState, child: StepState) -> None:
        error = children.error_for_caller(parent, child, self._ports.catalog)
        self._ports.reply(parent, child.step.id.rpartition(".")[2], child.result, error)

    def _join_items(self, state: StepState) -> None:
        self._items.forget(state)
        error, cause = children.failure_of_items(state)
        self.end(state, [item.result for item in state.children], error, cause=cause)
