"""What the steps before a step have left for it to find, as digests."""

import os
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from switchboard.common.files import globs
from switchboard.common.protocol.messages import Digests
from switchboard.common.values.digests import digest_of
from switchboard.router.plan.templates import references
from switchboard.router.run.scope import Scope
from switchboard.router.run.shared_state import output_of
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

UNKNOWN = "?"  # in place of a digest, in a dry run


class Upstream:
    """It keeps what it has worked out, so it holds only until a step of the run is reset or redefined."""

    def __init__(self, run: Run, salt: str, unknown: Collection[StepState] = ()) -> None:
        self.salt = salt
        self._run = run
        self._unknown = unknown
        self._earlier: dict[StepState, list[StepState]] = {}
        self._labels: dict[StepState, str] = {}
        self._work: dict[StepState, str] = {}
        self._by_item: dict[StepState, dict[str, str]] = {}

    def digests(self, state: StepState, sources: list[str]) -> Digests:
        if not (before := self._before(state)):
            return {}
        item = next((each.item for each in state.lineage() if each.item), None)
        places = {place for source in sources for place in _places(source)} if item else set()
        found: Digests = {}
        for earlier in before:
            label = self._labels[earlier]
            digest = self._share(earlier, item[1], places) if item else self._work_of(earlier)
            found[label] = _joined([found[label], digest]) if label in found else digest
        return found

    def digest_of_results(self, state: StepState, results: Any) -> str:
        """Of those that a step is sent beside its input."""
        is_open = self._unknown and any(each in self._unknown for each in Scope(self._run, state).ancestors())
        return UNKNOWN if is_open else digest_of(results, self.salt)

    def _before(self, state: StepState) -> list[StepState]:
        """The steps whose work may reach this one other than through its message."""
        state = state.parent if state.item and state.parent else state
        if state not in self._earlier:
            self._earlier[state] = sorted(self._walk(state), key=lambda each: each.index)
            self._labels |= {each: f"the work of {each.name_in_files}" for each in self._earlier[state]}
        return self._earlier[state]

    def _walk(self, state: StepState) -> Iterator[StepState]:
        """A step that names its files stands for all before it, so an unchanged output ends a rebuild."""
        read = {source for each in state.lineage() for source in self._read_by(each)}
        pending = list(dict.fromkeys(name for each in state.lineage() for name in each.step.after))
        seen = set(pending)
        for name in pending:
            if (earlier := self._run.steps.get(name)) is None:
                continue
            for part in _parts_of(earlier):
                if _makes_files(part) or (earlier not in read and _may_leave_something(part)):
                    yield part
            if not (earlier.step.is_incremental and earlier.status == "succeeded"):
                pending += [each for each in earlier.step.after if each not in seen]
                seen.update(earlier.step.after)

    def _read_by(self, state: StepState) -> Iterator[StepState]:
        step, scope = state.step, Scope(self._run, state)
        texts = [] if step.literal else [step.input, step.prompt, step.params]
        used = references([*texts, step.for_each, step.sources, step.outputs])
        return (scope.source(each) for each, _ in used if each.kind == "step")

    def _work_of(self, state: StepState) -> str:
        if state not in self._work:
            self._work[state] = UNKNOWN if state in self._unknown else self._digest(state)
        return self._work[state]

    def _digest(self, state: StepState) -> str:
        step = state.step
        if step.for_each is not None:
            return _joined([state.status, *map(self._work_of, state.children)])
        if not step.is_incremental:
            own = digest_of([state.status, state.input, output_of(state)], self.salt)
            return _joined([own, *map(self._work_of, filter(_may_leave_something, state.children))])
        if state.status == "skipped":
            return state.status
        if state.status != "succeeded":  # its outputs may be in any state
            return digest_of([self._run.id, state.attempts], self.salt)
        return digest_of([state.made, None if step.outputs else output_of(state)], self.salt)

    def _share(self, earlier: StepState, value: Any, places: set[str]) -> str:
        """An item's. Where its sources say which part of an earlier step's work it uses, no other counts."""
        if earlier.step.for_each is not None:
            shares = self._shares_of(earlier)
            keys = sorted(places) if _makes_files(earlier) else [digest_of(value)]
            own = [shares[key] for key in keys if key in shares]
            return _joined(own) if own else self._work_of(earlier)
        if not (earlier.step.outputs and earlier.made) or earlier.status != "succeeded":
            return self._work_of(earlier)
        rest = [digest for pattern, digest in earlier.made.items() if not _is_among(pattern, places)]
        return UNKNOWN if earlier in self._unknown else _joined(rest)

    def _shares_of(self, parent: StepState) -> dict[str, str]:
        """Its items' work, by each of their outputs or, if they have none, by their values."""
        if parent not in self._by_item:
            shares: dict[str, list[str]] = {}
            makes_files = _makes_files(parent)
            for item in parent.children:
                assert item.item
                keys = map(_place, _outputs_in(item)) if makes_files else [digest_of(item.item[1])]
                for key in keys:
                    shares.setdefault(key, []).append(self._work_of(item))
            self._by_item[parent] = {key: _joined(digests) for key, digests in shares.items()}
        return self._by_item[parent]


def _parts_of(state: StepState) -> list[StepState]:
    """A sub-pipeline counts as its steps."""
    if state.step.pipeline is None or state.step.for_each is not None or not state.children:
        return [state]
    return [part for child in state.children for part in _parts_of(child)]


def _may_leave_something(state: StepState) -> bool:
    is_risky = state.step.is_incremental or state.step.risk != "read" or state.risk != "read"
    return is_risky or any(map(_may_leave_something, state.children))


def _makes_files(state: StepState) -> bool:
    """Items are alike, so the first speaks for all."""
    inner = state.children if state.step.for_each is None else state.children[:1]
    return bool(state.step.outputs) or any(map(_makes_files, inner))


def _outputs_in(state: StepState) -> Iterator[str]:
    if state.status == "succeeded":
        yield from filter(None, state.made or ())
    for child in state.children:
        yield from _outputs_in(child)


def _joined(digests: Iterable[str]) -> str:
    digests = list(digests)
    return UNKNOWN if UNKNOWN in digests else digest_of(digests)


def _place(pattern: str) -> str:
    return os.path.normpath(globs.literal(pattern) or pattern)


def _places(source: str) -> list[str]:
    """A source, and the folders that it is in."""
    parts = _place(source).split("/")
    top = "." if parts[0] else "/"
    return [top, *("/".join(parts[: count + 1]) or top for count in range(len(parts)))]


def _is_among(output: str, places: set[str]) -> bool:
    return _place(output) in places or any(globs.matches(output, place) for place in places)
