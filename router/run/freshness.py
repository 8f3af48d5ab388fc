"""The router's part in whether a step is up to date: which step it is, and all that it is given."""

from collections.abc import Iterator
from typing import Any

from switchboard.common.errors import InputError, explained
from switchboard.common.files.globs import escape
from switchboard.common.protocol.messages import Digests, StepContext, Tracked
from switchboard.common.text import as_text
from switchboard.common.values.digests import digest_of
from switchboard.router.plan.templates import render_glob, whole_reference
from switchboard.router.run import reruns, wholeness
from switchboard.router.run.scope import Scope
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState
from switchboard.router.run.upstream import Upstream

# The agent judges these. Every other field of the context counts here, so a new one cannot be forgotten.
_LEFT_TO_THE_AGENT = {"workspace", "path", "umask", "environment", "approved", "on_copy"}


def tracked(run: Run, state: StepState, input: Any, told: dict[str, Any], upstream: Upstream) -> Tracked:
    """`told` has the fields of the step's message beside its input."""
    salt, context = upstream.salt, told.get("context") or StepContext()
    sources, outputs = patterns(run, state, "sources"), patterns(run, state, "outputs")
    given: Digests = {
        "its input": digest_of([state.step.agent, input], salt),
        "what it is told beside its input": digest_of(context.model_dump(exclude=_LEFT_TO_THE_AGENT), salt),
        "its list of sources": digest_of(sources, salt),
    }
    if results := {name: value for name, value in told.items() if name != "context"}:
        given["an earlier result that it gets"] = upstream.digest_of_results(state, results)
    given |= upstream.digests(state, sources)
    return Tracked(
        slot=slot(run, state, outputs, salt), given=given, salt=salt, sources=sources, outputs=outputs
    )


def require_own_files(run: Run, state: StepState, remade: dict[StepState, str]) -> None:
    """A step must not take another run's outputs for those of the steps before it."""
    if remade and not state.cleans_up:
        for maker in reruns.needed_by(run, [state], remade):
            raise InputError(
                f"Run {remade[maker]} has since replaced the outputs of {maker.step.id}. "
                "A retry makes them again."
            )


def slot(run: Run, state: StepState, outputs: list[str], salt: str) -> str:
    """The same for the same step in a later run. An item goes by its value, since its number may shift."""
    names = [{"item": each.item[1]} if each.item else each.own_name for each in state.lineage()]
    pipeline = run.spec.name or run.spec.file.rpartition("/")[2]
    return digest_of([run.spec.workspace, pipeline, names, outputs], salt)


def patterns(run: Run, state: StepState, field: str) -> list[str]:
    """A step's `sources` or `outputs`, as globs. Only a person's parameter can insert a wildcard."""
    scope = Scope(run, state)
    with explained(field):
        found = [pattern for text in getattr(state.step, field) for pattern in _globs(text, scope)]
        if not all(found) or any("\0" in pattern for pattern in found):
            raise InputError("a path is empty, or holds a NUL character.")
    return found


def _globs(text: str, scope: Scope) -> Iterator[str]:
    whole = whole_reference(text)
    wholeness.check_text(text, scope)
    if whole is None:
        yield render_glob(text, scope)
        return
    value = scope(whole)
    if isinstance(value, str) and whole.kind == "step":
        value = [line.removesuffix("\r") for line in value.split("\n") if line.strip()]
    for each in value if isinstance(value, list) else [value]:
        if each is None or isinstance(each, dict | list):
            raise InputError(f"{whole.text} must give paths, and gives {as_text(each)[:120] or 'null'}.")
        yield as_text(each) if scope.is_chosen(whole) else escape(as_text(each))
