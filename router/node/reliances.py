"""Keeps a run from making anew the outputs that another run's later steps may still read."""

from collections.abc import Callable, Iterable, Iterator

from switchboard.common.errors import InputError
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState


class Reliances:
    """A run relies on such a path until it ends, or waits for a person."""

    def __init__(self) -> None:
        self._paths: dict[Run, set[str]] = {}
        self._waiting: dict[Run, dict[Run, list[Callable[[], None]]]] = {}  # by the run that they wait for
        self._looked_again: dict[Run, set[StepState]] = {}

    def add(self, run: Run, paths: Iterable[str]) -> None:
        self._paths.setdefault(run, set()).update(paths)

    def obstacle(self, run: Run, state: StepState, paths: set[str], then: Callable[[], None]) -> Run | None:
        """The other run that relies on one of the paths, if any. `then` is called when a new check is due."""
        users = (each for each, own in self._paths.items() if each is not run and not own.isdisjoint(paths))
        other = next(users, None)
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
        self._paths.pop(run, None)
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
