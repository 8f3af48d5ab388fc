"""Keeps two runs from making the same files at once, after which neither could say what they hold."""

from collections.abc import Callable, Iterable

from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState


class Claims:
    """A step claims all its names at once, and only when it is ready to start, so none waits for ever."""

    def __init__(self) -> None:
        self._holders: dict[str, tuple[Run, set[StepState]]] = {}  # by name
        self._names: dict[Run, dict[StepState, set[str]]] = {}
        self._waiting: dict[str, list[Callable[[], None]]] = {}  # by name

    def take(self, run: Run, state: StepState, names: set[str], then: Callable[[], None]) -> Run | None:
        """The other run that holds one of the names, if any. `then` is called once that one is free."""
        for name in names & self._holders.keys():
            if holder := self.other(run, name):
                self._waiting.setdefault(name, []).append(then)
                return holder
        for name in names:
            self._holders.setdefault(name, (run, set()))[1].add(state)
        self._names.setdefault(run, {}).setdefault(state, set()).update(names)
        return None

    def other(self, run: Run, name: str) -> Run | None:
        """The run that holds a name, unless that is this one."""
        holder = self._holders[name][0] if name in self._holders else None
        return None if holder is run else holder

    def holders_in(self, run: Run) -> list[StepState]:
        return list(self._names.get(run, ()))

    def release(self, run: Run, states: Iterable[StepState]) -> None:
        held = self._names.get(run, {})
        for state in states:
            for name in held.pop(state, ()):
                sharers = self._holders[name][1]
                sharers.remove(state)
                if not sharers:
                    del self._holders[name]
                    for then in self._waiting.pop(name, ()):
                        then()
        if not held:
            self._names.pop(run, None)
