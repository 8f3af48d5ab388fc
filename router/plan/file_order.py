"""Has a step wait for those whose `outputs` it reads, as far as the pipeline's text tells.

What only a run can tell is checked in `run/file_uses.py`.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

from switchboard.common.errors import InputError
from switchboard.common.files import overlaps
from switchboard.common.protocol.plan import Step, SubPipeline
from switchboard.common.text import as_text
from switchboard.common.values.digests import digest_of
from switchboard.router.plan.templates import Reference, descend, render

_ITEMS = 1000  # of written lists that are spelled out, through all levels


class Files(NamedTuple):
    """What the paths of one file's steps are read by."""

    workspace: Path
    pipelines: dict[str, SubPipeline]
    params: dict[str, Any]  # those whose values are known
    callers: tuple[str, ...] = ()
    room: int = _ITEMS


class Tangle(InputError):
    def __init__(self, cycle: list[str]) -> None:
        super().__init__(
            f"these steps read each other's outputs: {' → '.join(cycle[:20])}. "
            "Say with `after` which goes first, or narrow their `sources`."
        )
        self.step = cycle[0]


def add_waits(steps: dict[str, Step], files: Files, last: Collection[str]) -> None:
    """The written order stands, and no other step waits for the clean-ups in `last`."""
    made = overlaps.Index[str]()
    for step in steps.values():
        for shape in set(_shapes(step, files, _written_by)):
            made.add(shape, step.id)
    if not made:
        return
    reads = {step.id: set(_shapes(step, files, _read_by)) for step in steps.values()}
    order = _Order(steps)
    for guess in (False, True):
        found = {
            id: {name for shape in shapes for _, name in made.meeting(shape, guess)}
            for id, shapes in reads.items()
        }
        for step in steps.values():
            makers = {name for name in found[step.id] if step.id in last or name not in last}
            if guess:  # one that goes both ways tells nothing
                makers = {name for name in makers if step.id not in found[name]}
            if awaited := order.unrelated(step.id, makers):
                step.after = [*awaited, *step.after]
                if guess:  # so a guess gives way, where it would close a cycle
                    order.renew()
        order.renew()


class _Order:
    """Which steps wait for which, as of the last `renew`. Each step has a bit for all before it."""

    def __init__(self, steps: dict[str, Step]) -> None:
        self._steps = steps
        self._numbers = {name: number for number, name in enumerate(steps)}
        self.renew()

    def renew(self) -> None:
        self._before: dict[str, int] = {}
        try:
            graph = {name: step.after for name, step in self._steps.items()}
            for name in TopologicalSorter(graph).static_order():
                self._before[name] = 1 << self._numbers[name]
                for earlier in graph[name]:
                    self._before[name] |= self._before[earlier]
        except CycleError as error:
            raise Tangle(error.args[1]) from None

    def unrelated(self, name: str, others: set[str]) -> list[str]:
        found = (each for each in others if not (self._follows(name, each) or self._follows(each, name)))
        return sorted(found, key=self._numbers.__getitem__)

    def _follows(self, name: str, earlier: str) -> bool:
        return bool(self._before[name] >> self._numbers[earlier] & 1)


def _written_by(step: Step) -> list[str]:
    return step.outputs


def _read_by(step: Step) -> list[str]:
    return [*step.sources, step.for_each] if isinstance(step.for_each, str) else step.sources


def _shapes(step: Step, files: Files, texts: Callable[[Step], list[str]]) -> Iterator[overlaps.Shape]:
    """A sub-pipeline counts as its steps. A glob stands in for the items that it will find."""
    if not (texts(step) or step.pipeline):
        return
    items = _listed(render(step.for_each, _lookup(files, None)))
    if len(items) > files.room:
        items = [_unknown(files, step.for_each)]
    for item in items:
        lookup = _lookup(files, item)
        for pattern in (each for text in texts(step) for each in _listed(render(text, lookup))):
            with suppress(InputError):  # the step fails of it
                yield from overlaps.shapes(as_text(pattern) or _unknown(files, ""), files.workspace)
        if step.pipeline:
            inner, passed = files.pipelines[step.pipeline], step.params or {}
            within = files._replace(
                params=inner.params | (passed if step.literal else render(passed, lookup)),
                callers=(*files.callers, step.id),
                room=files.room // len(items),
            )
            for each in inner.steps:
                yield from _shapes(each, within, texts)


def _lookup(files: Files, item: Any) -> Callable[[Reference], Any]:
    def value_of(reference: Reference) -> Any:
        with suppress(InputError):
            if reference.kind == "item":
                return descend(item, reference.path, reference)
            if reference.kind == "param" and reference.name in files.params:
                return descend(files.params[reference.name], reference.path, reference)
        return _unknown(files, [reference.kind, reference.name, reference.path])

    return value_of


def _unknown(files: Files, written: Any) -> str:
    """A name for what only the run will know. It is the same wherever the same is written."""
    return digest_of([files.callers, written])


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
