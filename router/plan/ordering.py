"""Adds the waits that a pipeline implies but does not spell out: for files, for clean-ups and for loops."""

from graphlib import CycleError, TopologicalSorter

from switchboard.common.errors import InputError, Place
from switchboard.common.protocol.plan import Step
from switchboard.router.plan import file_order


class Ordering:
    """Changes the steps' `after` in place. `last_cleanups` are those with neither `after` nor a stage."""

    def __init__(self, steps: dict[str, Step], places: dict[str, Place], last_cleanups: set[str]) -> None:
        self.steps = steps
        self.places = places
        self.last_cleanups = last_cleanups

    def complete(self, files: file_order.Files) -> None:
        """Raises InputError for a cycle."""
        order = self._ordered()
        if len(order) > 1 and any(step.outputs or step.pipeline for step in self.steps.values()):
            self._order_by_files(files)
            order = self._ordered()
        self._place_cleanups(order)  # first, since a clean-up may lie between a loop's ends
        if loops := [step for step in self.steps.values() if step.until]:
            order = self._ordered()
            for step in loops:
                self._close_loop(step, order)
            self._ordered()  # refuses a cycle that the loops have made

    def _order_by_files(self, files: file_order.Files) -> None:
        try:
            file_order.add_waits(self.steps, files, self.last_cleanups)
        except file_order.Tangle as error:
            raise InputError(str(error), self.places[error.step]) from None

    def _place_cleanups(self, order: list[str]) -> None:
        """Each of the last ones waits for all the work that does not wait for one of them."""
        if not self.last_cleanups:
            return
        later = set(self.last_cleanups)
        for name in order:
            if not later.isdisjoint(self.steps[name].after):
                later.add(name)
        work = [step for name, step in self.steps.items() if name not in later]
        awaited = {name for step in work for name in step.after}
        ends = [step.id for step in work if step.id not in awaited]
        for step in (self.steps[name] for name in self.last_cleanups):
            named = set(step.after)
            step.after = [*(name for name in ends if name not in named), *step.after]

    def _ordered(self) -> list[str]:
        """The ids with each after its dependencies. Most files are written that way."""
        position = {name: index for index, name in enumerate(self.steps)}
        if all(position[name] < position[step.id] for step in self.steps.values() for name in step.after):
            return list(self.steps)
        try:
            return list(
                TopologicalSorter({step.id: step.after for step in self.steps.values()}).static_order()
            )
        except CycleError as error:
            cycle = error.args[1]
            shown = " → ".join(cycle if len(cycle) < 20 else [*cycle[:10], "…", cycle[-1]])
            raise InputError(
                f"the steps wait for each other in a cycle: {shown}.", self.places[cycle[0]]
            ) from None

    def _close_loop(self, closer: Step, order: list[str]) -> None:
        """The loop takes in the steps between its ends, and whatever else uses it waits for its last pass."""
        assert closer.until
        before, following = {closer.id}, set(closer.until.repeat)
        for name in reversed(order):
            if name in before:
                before.update(self.steps[name].after)
        for name in order:
            if not following.isdisjoint(self.steps[name].after):
                following.add(name)
        group = before & following
        closer.until.repeat = [name for name in order if name in group and name != closer.id]
        if closer.always and (work := [name for name in closer.until.repeat if not self.steps[name].always]):
            problem = (
                f"step '{closer.id}': a clean-up can repeat only other clean-ups, and '{work[0]}' is none."
            )
            raise InputError(problem, (*self.places[closer.id], "until"))
        for step in (self.steps[name] for name in following - group):
            if closer.id not in step.after and not group.isdisjoint(step.after):
                step.after = [closer.id, *step.after]
