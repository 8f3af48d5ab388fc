"""What the router tells its model about a run, and what it gets back."""

from dataclasses import dataclass, field
from typing import Any

from switchboard.common.protocol.messages import Schema
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.router.plan.catalog import Catalog


@dataclass(frozen=True)
class Outcome:
    step: Step
    status: str  # pending, running, waiting, succeeded, failed, skipped or cancelled
    result: Any = None  # may be partial, for a failed step
    error: str | None = None
    input: Any = None  # as its agent got it


@dataclass(frozen=True)
class PastTurn:
    """Steps go by their numbers, from 1."""

    text: str
    numbers: list[int]
    next_number: int
    reads: list[tuple[int, int]] = field(default_factory=list)
    standing: list[int] = field(default_factory=list)  # the failures that stood after it
    is_repeat: bool = False
    is_last: bool = False  # no further step may run


@dataclass(frozen=True)
class Situation:
    spec: RunSpec
    catalog: Catalog
    steps: list[Outcome] = field(default_factory=list)  # in plan order, without items and child steps
    brief: str = ""  # the shared state
    preferences: list[str] = field(default_factory=list)
    shortfall: str = ""  # why the goal is not met, when no step failed
    taken: frozenset[str] = frozenset()  # ids that a new step cannot have
    turns: list[PastTurn] = field(default_factory=list)
    delegated: tuple[str, str] | None = None  # the id and the request of the step that all this is for
    result_schema: Schema | None = None  # of the answer: that step's, or else the run's

    @property
    def is_delegated(self) -> bool:
        return self.delegated is not None

    @property
    def request(self) -> str:
        return self.delegated[1] if self.delegated else self.spec.query


@dataclass(frozen=True)
class Verdict:
    met: bool
    reason: str
