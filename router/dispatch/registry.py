"""Which agent nodes are wired, which have registered, and why any is unavailable."""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from switchboard.common.errors import invalid
from switchboard.common.protocol.messages import NodeDescriptor
from switchboard.router.dispatch.workers import Worker
from switchboard.router.plan.catalog import Catalog

_SILENT_SECONDS = 20
_FALSE_STARTS = 3


class Registry:
    def __init__(
        self,
        inputs: dict[str, Any],
        outputs: set[str],
        stored: dict[str, str],
        save: Callable[[str, str], None],
        clock: Callable[[], float],
    ) -> None:
        """`stored` has what each node last said of itself, and `save` keeps that for the next router."""
        self.catalog = Catalog()
        self._save = save
        self._clock = clock
        self.workers: dict[str, Worker] = {}
        self.serving: dict[str, list[Worker]] = {}  # by agent id
        self._miswired: dict[str, str] = {}
        # A busy agent cannot answer `init`, so a restarted router starts from what each last said.
        self._stored = dict(stored)
        for node in (name.removeprefix("register_") for name in inputs if name.startswith("register_")):
            known = self._stored.get(node)
            descriptor = NodeDescriptor.model_validate_json(known) if known else NodeDescriptor(id=node)
            self.workers[node] = Worker(node, descriptor, clock(), overdue=descriptor.holding)
            self.workers[node].should_answer = bool(known)
            if node not in outputs or f"result_{node}" not in inputs:
                line = f"the output `{node}`" if node not in outputs else f"the input `result_{node}`"
                self._miswired[node] = (
                    f"the router lacks {line} in dataflow.yml. `switchboard doctor` prints it."
                )
        self._index()

    def awaited(self) -> set[str]:
        """The agents that have not registered, are not known to be busy, and have not been given up on."""
        return {
            worker.descriptor.id
            for worker in self.workers.values()
            if worker.down_since is not None and not worker.error and not worker.flights
        }

    @property
    def missing(self) -> bool:
        return any(worker.down_since is not None for worker in self.workers.values())

    def register(self, worker: Worker, row: Any) -> None:
        try:
            descriptor = NodeDescriptor.model_validate_json(row)
        except ValidationError as error:
            descriptor = NodeDescriptor(
                id=worker.node, error=f"its descriptor is malformed: {invalid(error)}"
            )
        hung = worker.error if any(flight.abandoned for flight in worker.flights.values()) else None
        worker.descriptor, worker.down_since, worker.false_starts = descriptor, None, None
        worker.error = self._miswired.get(worker.node) or descriptor.error or hung
        worker.overdue, worker.should_answer = [], True
        self.store(worker)
        self._index()

    def store(self, worker: Worker) -> None:
        """With the attempts that it may hang on, so that the next router restarts it if it does."""
        has_spoken = worker.down_since is None or worker.node in self._stored
        abandoned = [key for key, flight in worker.flights.items() if flight.abandoned]
        update = {"holding": [*worker.overdue, *abandoned], "incarnation": ""}
        stored = worker.descriptor.model_copy(update=update).row()
        if has_spoken and not worker.descriptor.error and self._stored.get(worker.node) != stored:
            self._stored[worker.node] = stored
            self._save(worker.node, stored)

    def mark(self, worker: Worker, error: str | None) -> None:
        if error != worker.error:
            worker.error = error
            self._index()

    def heed_silence(self) -> None:
        now = self._clock()
        for worker in self.workers.values():
            is_silent = worker.down_since is not None and now - worker.down_since > _SILENT_SECONDS
            keeps_crashing = (worker.false_starts or 0) >= _FALSE_STARTS
            if (is_silent or keeps_crashing) and not worker.error and not worker.flights:
                log = f"see the log of {worker.node}"
                self.mark(worker, f"it does not register. It may crash as it starts: {log}.")

    def _index(self) -> None:
        self.serving = {}
        for worker in self.workers.values():
            self.serving.setdefault(worker.descriptor.id, []).append(worker)
        for agent, workers in self.serving.items():
            if workers[0].descriptor.uses_workspace:  # each replica would see other files
                del workers[1:]
            best = min(workers, key=lambda worker: (bool(worker.error), worker.down_since is not None))
            descriptor = best.descriptor.model_copy(
                update={"error": best.error, "holding": [], "incarnation": ""}
            )
            if descriptor != self.catalog.agents.get(agent):
                self.catalog.add(descriptor)
        for agent in self.catalog.agents.keys() - self.serving.keys():
            self.catalog.remove(agent)
