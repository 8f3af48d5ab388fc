"""A run that can still change. It changes only by events, and reaches the world only through `Ports`."""

from collections.abc import Iterable
from typing import Any, Protocol

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.protocol.messages import Inexact, WorkflowLog
from switchboard.common.protocol.views import RunStatus
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import OPEN, StepState


class Ports(Protocol):
    """The hub's side. Nothing asked for here takes effect before the events that precede it are journaled."""

    catalog: Catalog

    def now(self) -> float: ...
    def record(self, run: "LiveRun", event: WorkflowLog) -> None: ...
    def queue(self, run: "LiveRun", state: StepState, delay: float) -> None: ...
    def cancel(self, run: "LiveRun", state: StepState, reason: str) -> None: ...
    def reply(self, run: "LiveRun", state: StepState, ref: str, result: Any, error: str | None) -> bool: ...
    def think(self, run: "LiveRun", phase: str, step_id: str | None) -> None: ...
    def find_files(self, run: "LiveRun", state: StepState, pattern: str) -> None: ...
    def workspace(self, run: "LiveRun") -> str: ...
    def environment(self, run: "LiveRun") -> dict[str, str]: ...
    def preferences(self, agent: str) -> list[str]: ...
    def recent_failures(self, run: Run) -> int: ...


class LiveRun(Run):
    def __init__(self, id: str, ports: Ports, events: Iterable[WorkflowLog] = ()) -> None:
        super().__init__(id, events)
        self.ports = ports

    def emit(
        self,
        status: str,
        state: StepState | None = None,
        /,
        input: Any = None,
        output: Any = None,
        message: str | None = "",
        **data: Any,
    ) -> None:
        event = WorkflowLog(
            workflow_id=self.id,
            node_id=(state and state.step.agent) or "router",
            step_index=state.index if state else 0,
            total_steps=len(self.steps) or len(data.get("steps", ())),
            status=status,
            input=input,
            output=output,
            message=message,
            seq=self.seq + 1,
            time=self.ports.now(),
            step_id=state.step.id if state else None,
            data=data,
        )
        self.apply(event)
        self.ports.record(self, event)

    def holds(self, state: StepState) -> bool:
        """False for a step that has left the run, though its agent may still speak of it."""
        return self.ended is None and self.steps.get(state.step.id) is state

    def make_room(self, count: int) -> None:
        if (total := len(self.steps) + count) > limits.STEPS:
            raise InputError(
                f"The run would have {total:,} steps; the limit is {limits.STEPS:,}.", status=413
            )

    def think(self, phase: str, state: StepState | None = None) -> None:
        """Has the router's model do one job, whose outcome comes back as `thought`."""
        if not self.overspent():
            self.emit("thinking", state, phase=phase)
            self.ports.think(self, phase, state.step.id if state else None)

    def overspent(self) -> bool:
        """Stops a run that is past a budget."""
        spec = self.spec
        if spec.max_tokens and (used := self.usage.total_tokens - self.tokens_before) >= spec.max_tokens:
            self.stop("failed", f"Stopped after {used:,} tokens; max_tokens is {spec.max_tokens:,}.")
        elif (
            spec.max_seconds and self.status == "running" and self.ports.now() - self.since > spec.max_seconds
        ):
            self.stop("failed", f"Stopped at the time budget; max_seconds is {spec.max_seconds:g}.")
        return self.stopping is not None

    def stop(self, status: RunStatus, reason: str) -> None:
        """The run ends once its running steps have."""
        if self.stopping is None:
            self.emit("stopping", message=reason, status=status)
            for state in self.plan:
                self.interrupt(state, reason)

    def interrupt(self, state: StepState, reason: str) -> None:
        for child in state.children:
            self.interrupt(child, reason)
        held = state.status == "running" or (state.wait and state.wait.ref)
        if held and state.step.for_each is None:
            self.ports.cancel(self, state, reason)
        elif state.status == "waiting" or (state.status == "pending" and state.parent):
            self.emit("cancelled", state, message=reason)

    def finish(
        self, status: RunStatus, answer: Any = None, error: str = "", flaw: Inexact | None = None
    ) -> None:
        for state in () if status == "succeeded" else [s for s in self.steps.values() if s.status in OPEN]:
            if state.error:  # it failed, and the rerun that was meant for it never came
                self.emit("failed", state, output=state.result, message=state.error, cause=state.cause)
            else:
                self.emit("skipped", state, message="The run ended before this step.")
        self.emit(
            "finished", output=answer, message=error, status=status, **({"inexact": flaw} if flaw else {})
        )
