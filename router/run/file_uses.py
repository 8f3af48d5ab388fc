"""Finds steps of one run that use the same file in no order, so that one's work would be stale or lost."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress

from switchboard.common.errors import InputError
from switchboard.common.files import globs, overlaps
from switchboard.common.files.overlaps import Shape
from switchboard.common.text import as_text, clip
from switchboard.router.run import freshness
from switchboard.router.run.scope import Scope
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

_Paths = dict[Shape, str]  # as a person is shown them
_SPEAKERS = 2  # for all the items that share a source; one might be the item that writes it


class FileUses:
    """Nothing is worked out until a step is to run, so a run that is up to date pays nothing."""

    def __init__(self, run: Run, workspace: str, is_folder: Callable[[str], bool]) -> None:
        self._run = run
        self._workspace = workspace
        self._is_folder = is_folder
        self._is_needed = False
        self._unfiled: list[StepState] = []
        self._sources: dict[StepState, _Paths] = {}
        self._outputs: dict[StepState, _Paths] = {}
        self._readers = overlaps.Index[StepState]()
        self._makers = overlaps.Index[StepState]()
        self._speakers: dict[tuple[Shape, str], list[StepState]] = defaultdict(list)

    def note(self, state: StepState) -> None:
        """Of a step that is ready."""
        self._unfiled.append(state)

    def clash(self, state: StepState, is_cached: bool = False) -> str:
        """Why the step may neither run nor count as cached, if so."""
        if is_cached and not self._is_needed:
            return ""
        if not self._is_needed:
            self._is_needed = True
            steps = (each for each in self._run.steps.values() if each.step.is_incremental)
            self._unfiled += [each for each in steps if each.made is not None or each.is_with_agent]
        for each in dict.fromkeys([*self._unfiled, state]):
            self._file(each)
        self._unfiled.clear()
        return "" if state.cleans_up else next(self._clashes(state), "")

    def _file(self, state: StepState) -> None:
        sources, outputs = self._sources.setdefault(state, {}), self._outputs.setdefault(state, {})
        for shape, path in self._paths(state, "outputs"):
            is_folder = self._is_folder("/" + "/".join(part.text for part in shape))
            for each in (shape, overlaps.inside(shape)) if is_folder else (shape,):
                if each not in outputs:
                    outputs[each] = path
                    self._makers.add(each, state)
        for shape, path in self._paths(state, "sources"):
            speakers = self._speakers[shape, state.name_in_files]
            if shape not in sources and sum(map(self._run.holds, speakers)) < _SPEAKERS:
                sources[shape] = path
                speakers.append(state)
                self._readers.add(shape, state)

    def _paths(self, state: StepState, field: str) -> Iterator[tuple[Shape, str]]:
        with suppress(InputError):  # the step fails of it
            for pattern in freshness.patterns(self._run, state, field):
                for shape in overlaps.shapes(pattern, self._workspace):
                    yield shape, globs.literal(pattern) or pattern

    def _clashes(self, state: StepState) -> Iterator[str]:
        for output, path in self._outputs[state].items():
            for shape, other in self._makers.meeting(output) if overlaps.is_literal(output) else ():
                if shape == output and (fork := self._fork(state, other)):
                    advice = "" if fork.item else ", or order them with `after`"
                    both = f"{_named(state)} and {_named(other)} both make {path}"
                    yield f"outputs: {both}. Give each an output of its own{advice}."
            for source, reader in self._readers.meeting(output):
                yield from self._early_read(reader, source, state, output)
        for source in self._sources[state]:
            for output, maker in self._makers.meeting(source):
                yield from self._early_read(state, source, maker, output)

    def _early_read(self, reader: StepState, source: Shape, maker: StepState, output: Shape) -> Iterator[str]:
        """Items may share a wide source, such as the workspace, that happens to hold their outputs."""
        if (fork := self._fork(reader, maker)) is None:
            return
        is_wide = len(source) < len(output) or not overlaps.is_literal(source)
        if fork.item and (is_wide or fork.step.max_parallel == 1):
            return
        advice = "Set `max_parallel: 1`, so that items run in turn" if fork.item else "Add that to `after`"
        yield (
            f"{_named(reader)} reads {self._sources[reader][source]}, but does not wait for {_named(maker)}, "
            f"which makes {self._outputs[maker][output]}. {advice}."
        )

    def _fork(self, state: StepState, other: StepState) -> StepState | None:
        """Where the two lineages part, on the first's side, unless one side waits for the other."""
        if not self._run.holds(state) or not self._run.holds(other) or state.replaced_by or other.replaced_by:
            return None
        for one, two in zip(reversed(state.lineage()), reversed(other.lineage()), strict=False):
            if one is not two:
                return one if one.item or not (self._follows(one, two) or self._follows(two, one)) else None
        return None

    def _follows(self, state: StepState, earlier: StepState) -> bool:
        return earlier.step.id in state.step.after or earlier in Scope(self._run, state).ancestors()


def _named(state: StepState) -> str:
    return f"{state.step.id} ({clip(as_text(state.item[1]), 120)})" if state.item else state.step.id
