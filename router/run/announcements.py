"""A step is announced as waiting only once its agent has said what it would change.

So no person has seen the step before the router knows what there was to see.
"""

from collections.abc import Iterator

from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import Preview
from switchboard.router.run.ports import Ports
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState


class Announcements:
    def __init__(self, run: Run, ports: Ports) -> None:
        self.held: dict[StepState, e.Waiting] = {}
        self._run = run
        self._ports = ports
        self._awaited = 0

    def hold(self, state: StepState, event: e.Waiting) -> None:
        def take(preview: Preview | None) -> None:
            event.state = preview.state if preview else None
            self._awaited -= 1
            self._ports.revisit(self._run)

        self.held[state] = event
        self._awaited += 1
        self._ports.preview(self._run, state, take)

    def due(self) -> Iterator[tuple[StepState, e.Waiting]]:
        """All at once, so that a person can answer them together."""
        if not self._awaited or all(map(self._run.stops, self.held)):
            held, self.held = self.held, {}
            yield from held.items()
