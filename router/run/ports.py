"""All that a scheduler can ask of the world."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from switchboard.common.protocol.events import Event
from switchboard.common.protocol.messages import LogFields, Preview, Report, Stamp, Tracked
from switchboard.common.protocol.views import Phase
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState


class Verdict(NamedTuple):
    """Why a step must run, or else the success that stands in for it."""

    why: str
    result: Any = None
    report: Report | None = None
    input: Any = None
    stamp: Stamp | None = None
    origin: str = ""  # the run that holds the result's files
    files: Sequence[str] = ()
    is_certain: bool = True  # false only in a dry run, where an earlier step's work is unknown


class Ports(Protocol):
    """Nothing that is asked for here takes effect before the events that precede it are journaled."""

    catalog: Catalog

    def now(self) -> float: ...

    def record(self, run: Run, event: Event, log: LogFields) -> None: ...

    def revisit(self, run: Run) -> None:
        """Has the scheduler advanced, though no event came."""

    def queue(self, run: Run, state: StepState, delay: float) -> None:
        """Calls `Scheduler.start` once the step's agent has a free slot."""

    def cancel(self, run: Run, state: StepState, reason: str) -> None:
        """Calls `Scheduler.end` once the step has stopped."""

    def reply(self, state: StepState, ref: str, result: Any, error: str | None) -> bool:
        """Answers an agent's request. False if no agent holds the step any more."""

    def think(self, run: Run, phase: Phase, step_id: str | None) -> None:
        """Calls `Scheduler.take_thought` with the model's reply."""

    def find_files(self, run: Run, state: StepState, pattern: str) -> None:
        """Calls `Scheduler.take_files`."""

    def check(self, run: Run, state: StepState) -> None:
        """Calls `Scheduler.take_verdict`."""

    def claim(self, run: Run, state: StepState) -> str:
        """If another run is making or using the step's outputs: its id. `check` then follows."""

    def remade(self, run: Run) -> dict[StepState, str]:
        """The steps whose outputs another run has since replaced, with that run's id."""

    def tracked(self, run: Run, state: StepState, input: Any, told: dict[str, Any]) -> Tracked: ...

    def preview(self, run: Run, state: StepState, then: Callable[[Preview | None], None]) -> None:
        """Calls `then` once: at once, if the step's action has no preview."""

    def workspace(self, run: Run) -> str: ...

    def environment(self, run: Run) -> dict[str, str]: ...

    def preferences(self, agent: str, with_planners: bool) -> list[str]: ...

    def remember(self, preference: str) -> None: ...

    def recent_failures(self, run: Run) -> int: ...
