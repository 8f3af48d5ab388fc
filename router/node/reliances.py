"""Keeps a run from making anew the outputs that another run's later steps may still read."""

from collections.abc import Callable, Iterator

from switchboard.common.errors import InputError
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState


class Reliances:
    """A step is known by its slot. A run relies on one until it ends, or waits for a person."""

    def __init__(self) -> None:
        self._slots: dict[Run, set[str]] = {}
        self._waiting: dict[Run, dict[Run, list[Callable[[], None]]]] = {}  # by the run that they wait for
        self._looked_again: dict[Run, set[StepState]] = {}

    def add(self, run: Run, slot: str) -> None:
        self._slots.setdefault(run, set()).add(slot)

    def obstacle(self, run: Run, state: StepState, slot: str, then: Callable[[], None]) -> Run | None:
        """The other run that relies on the slot, if any. `then` is called when a new check is due."""
        other = next((each for each, slots in self._slots.items() if slot in slots and each is not run), None)
        if other is None:
            return None
        if state not in (looked := self._looked_again.setdefault(run, set())):
            looked.add(state)  # the other may have made just what this one would, since its check
            then()
        elif other in self._held_up_by(run):
            raise InputError(
                f"outputs: this run and run {other.id} each need to replace files that the other uses. "
                "Retry this one."
            )
        else:
            self._waiting.setdefault(other, {}).setdefault(run, []).append(then)
        return other

    def release(self, run: Run) -> None:
        self._slots.pop(run, None)
        self._looked_again.pop(run, None)
        for waiters in self._waiting.values():
            waiters.pop(run, None)
        for calls in self._waiting.pop(run, {}).values():
            for then in calls:
                then()

    def _held_up_by(self, run: Run) -> Iterator[Run]:
        for waiter in self._waiting.get(run, ()):
            yield waiter
            yield from self._held_up_by(waiter)
