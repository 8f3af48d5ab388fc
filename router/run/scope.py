"""What a step can see: its ancestors, the parameters and its item."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from typing import Any

from switchboard.common.config.triggers import EVENT
from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.text import as_text, parse_json
from switchboard.common.values.references import is_reference
from switchboard.common.values.scalars import read_json
from switchboard.common.values.validation import unfenced
from switchboard.router.plan.templates import (
    NoSuchPart,
    Reference,
    descend,
    references,
    render,
    tail,
    whole_reference,
)
from switchboard.router.run.shared_state import output_of, summary_of
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState


class Scope:
    def __init__(self, run: Run, state: StepState | None = None, within: StepState | None = None) -> None:
        self.run = run
        self.state = state  # none for an answer, which sees every step: the run's, or those `within` a caller
        own = state.parent if state and state.item else state
        self.caller = own.caller if own else within  # of the sub-pipeline whose ids and parameters these are

    def __call__(self, reference: Reference) -> Any:
        if reference.default is None:
            return self._value(reference)
        try:
            value = None if self.why_absent(reference) else self._value(reference)
        except NoSuchPart:
            value = None
        return reference.default if value is None or value == "" else value

    @property
    def prompt(self) -> str | None:
        return self.state.step.prompt if self.state else None

    @property
    def params(self) -> dict[str, Any]:
        return self.caller.frame.params if self.caller else self.run.spec.params

    def outer(self) -> "Scope | None":
        """That of the step which runs this sub-pipeline."""
        return Scope(self.run, self.caller) if self.caller else None

    def name_of(self, state: StepState) -> str:
        """A step's id as its own file has it."""
        return state.step.id.removeprefix(f"{self.caller.step.id}.") if self.caller else state.step.id

    def is_chosen(self, reference: Reference) -> bool:
        """Whether a person gave the value, which may then be meant as an option or a program's name."""
        return self.run.spec.author == "person" and self.is_written(reference)

    def is_written(self, reference: Reference) -> bool:
        """Whether a value is made only of what the run's files and its caller say, through every `params`."""
        names, scope = {reference.name}, self
        if reference.kind != "param":
            return False
        while outer := scope.outer():
            inserted = [each for name in names for each, _ in references(scope.passed(name))]
            if any(each.kind != "param" for each in inserted):
                return False
            names, scope = {each.name for each in inserted}, outer
        return EVENT not in names

    def is_own_default(self, name: str) -> bool:
        """Whether a parameter is as some file declares it."""
        if not (self.caller and (outer := self.outer())):
            return self.run.spec.has_own_default(name)
        if name not in (self.caller.step.params or {}):
            return True
        passed = self.passed(name)
        whole = whole_reference(passed) if isinstance(passed, str) else None
        return whole is not None and whole.kind == "param" and outer.is_own_default(whole.name)

    def passed(self, name: str) -> Any:
        """What the caller's `params` say for a parameter, if references count there."""
        if self.caller is None or self.caller.step.literal:
            return None
        return (self.caller.step.params or {}).get(name)

    def why_absent(self, reference: Reference) -> str:
        """Why the step that a reference names has no result, if it has none."""
        if reference.kind != "step" or reference.path[0] not in ("result", "output"):
            return ""
        state = self.source(reference)
        if state.result is not None or state.status == "succeeded":
            return ""
        what = {"skipped": "was skipped", "failed": "failed"}.get(state.status, "has not run yet")
        return f"step '{state.step.id}' {what}"

    def source(self, reference: Reference) -> StepState:
        """The step that a reference names, or the one that has replaced it."""
        id = f"{self.caller.step.id}.{reference.name}" if self.caller else reference.name
        own = self.state and self.state.step.id == id
        if (state := self.state if own else self.run.steps.get(id)) is None:
            raise InputError(
                f"unknown step in {reference.text}. {did_you_mean(reference.name, self.run.steps)}"
            )
        while state.replaced_by and not (self.state and self.state.round > state.round):
            state = self.run.steps[state.replaced_by]
        return state

    def _value(self, reference: Reference) -> Any:
        kind, state = reference.kind, self.state
        if kind == "step":
            return self._of_step(reference)
        if kind == "param" and reference.name in self.params:
            return self._part(self.params[reference.name], reference.path, reference)
        if kind == "run":
            day = self.run.spec.date or date.fromtimestamp(self.run.created).isoformat()
            return self.run.id if reference.name == "id" else day
        if kind == "pipeline":
            failed = [ancestor for ancestor in self.ancestors() if ancestor.status == "failed"]
            if reference.name == "failed_steps":
                return [self.name_of(ancestor) for ancestor in failed]
            return summary_of(failed[-1]) if failed else ""
        if state and state.item and kind in ("item", "index"):
            return self._part(state.item[1], reference.path, reference) if kind == "item" else state.item[0]
        if state and state.step.prompt is not None and kind == "prompt":
            return render(
                state.step.prompt, lambda inner: inner.text if inner.kind == "prompt" else self(inner)
            )
        return reference.text

    def dependencies(self) -> list[StepState]:
        """An item has those of the step that it came from."""
        state = self.state.parent if self.state and self.state.item else self.state
        if state is None:
            return self.caller.children if self.caller else self.run.plan
        return [self.run.steps[name] for name in state.step.after if name in self.run.steps]

    def previous(self) -> Any:
        """The result of the last dependency; for an item, its own value."""
        if self.state and self.state.item:
            return self.state.item[1]
        return next((dependency.result for dependency in reversed(self.dependencies())), None)

    def seen(self, ancestor: StepState) -> Any:
        """An ancestor's outcome, for an aggregator. Of its own list, an item sees only itself."""
        if self.state and self.state.item and self.state.parent:
            source = self.state.parent.step.for_each
            if isinstance(source, str) and any(
                each.name == self.name_of(ancestor) for each, _ in references(source)
            ):
                return self.state.item[1]
        return {"error": ancestor.error, "result": ancestor.result} if ancestor.error else ancestor.result

    def told(self, ancestor: StepState) -> Any:
        """The same for a model, to which a reply means nothing without its question."""
        if ancestor.step.question is not None and isinstance(ancestor.input, dict):
            return ancestor.input | {"reply": ancestor.result}
        return self.seen(ancestor)

    def ancestors(self) -> list[StepState]:
        direct = self.dependencies()
        return sorted({*direct, *self.run.ancestors_of(direct)}, key=lambda state: state.index)

    def _part(self, value: Any, path: Sequence[str], reference: Reference) -> Any:
        """A number taken out of JSON text keeps its spelling. Inside a list or object it stays a number."""
        part = descend(value, path, reference, partial(self._parsed, parse_json))
        if isinstance(part, float):
            return descend(value, path, reference, partial(self._parsed, read_json))
        return part

    def _parsed(self, parse: Callable[[str], Any], text: str) -> Any:
        """Every item of a step may have a path into the same long text."""
        if (parse, text) not in self.run.parsed:
            self.run.parsed[parse, text] = parse(unfenced(text))
        return self.run.parsed[parse, text]

    def _of_step(self, reference: Reference) -> Any:
        state = self.source(reference)
        field, *path = reference.path
        if field == "result":
            return None if self.why_absent(reference) else self._part(state.result, path, reference)
        if field == "output":
            output = output_of(state)
            return output if is_reference(output) else tail(as_text(output), path)
        if field == "error":
            return tail(_error_text(state), path)
        if field in ("summary", "status"):
            return summary_of(state) if field == "summary" else state.status
        kind = "decision" if field == "decisions" else "artifactRef"
        return [entry.text for source in state.family() for entry in source.entries if entry.kind == kind]


def _error_text(state: StepState) -> str:
    """The cause of a failure, followed by all that a command printed as errors."""
    printed = state.result.get("stderr") if isinstance(state.result, dict) else None
    if not printed or not isinstance(printed, str):
        return state.error or ""
    return f"{state.error.splitlines()[0]}\n{printed}" if state.error else printed
