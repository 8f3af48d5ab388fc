"""What the router tells its model about a run, and what it gets back."""

from dataclasses import dataclass, field
from typing import Any

from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.router.plan.catalog import Catalog


@dataclass(frozen=True)
class Outcome:
    step: Step
    status: str  # pending, running, waiting, succeeded, failed, skipped or cancelled
    result: Any = None  # may be partial, for a failed step
    error: str | None = None


@dataclass(frozen=True)
class Situation:
    spec: RunSpec
    catalog: Catalog
    steps: list[Outcome] = field(default_factory=list)  # in plan order, without items and child steps
    brief: str = ""  # the shared state
    preferences: list[str] = field(default_factory=list)
    shortfall: str = ""  # why the goal is not met, when no step failed
    taken: frozenset[str] = frozenset()  # ids that a new step cannot have


@dataclass(frozen=True)
class Verdict:
    met: bool
    reason: str
