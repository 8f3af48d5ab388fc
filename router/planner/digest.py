"""A run put into words, within a number of tokens."""

from collections.abc import Collection
from typing import Any, NamedTuple

from switchboard.common.llm import fit_together
from switchboard.common.text import as_text, clip
from switchboard.common.values.references import is_reference
from switchboard.router.planner.actions import compact
from switchboard.router.planner.context import Outcome, Situation

_STEP_TOKENS = 200  # the least that says anything about a step
_INPUT_CHARS = 300


class Digest(NamedTuple):
    text: str
    cut: list[str]  # the steps that are not there in full


def digest(
    outcomes: list[Outcome], tokens: int, only: Collection[str] | None = None, plain: bool = False
) -> Digest:
    """Steps by their numbers. When there are too many, the failed and the latest are kept.

    `plain` gives the results alone, since a small model would copy the frame around them.
    """
    wanted = [pair for pair in enumerate(outcomes, 1) if only is None or pair[1].step.id in only]
    ranked = sorted(wanted, key=lambda pair: (pair[1].status == "failed", pair[0]), reverse=True)
    shown = sorted(ranked[: max(1, tokens // _STEP_TOKENS)], key=lambda pair: pair[0])
    cut = [outcome.step.id for _, outcome in ranked[len(shown) :]]
    notes = [f"[{len(cut):,} steps left out]"] if cut else []
    whole = [
        lines_of(outcome.result) if plain and outcome.status == "succeeded" else _entry(number, outcome)
        for number, outcome in shown
    ]
    fitted = fit_together(whole, tokens - 2 * len(whole) - 20)
    cut += [outcome.step.id for (_, outcome), a, b in zip(shown, whole, fitted, strict=True) if a != b]
    return Digest("\n\n".join([*notes, *fitted]), cut)


def background(situation: Situation, tokens: int) -> str:
    """What the model should know beside the request: the conversation, the shared state, preferences."""
    known = situation.spec.background()
    if situation.is_delegated:  # it starts afresh
        afresh: dict[str, Any] = {"history": [], "earlier_results": "", "result_schema": None}
        known = situation.spec.model_copy(update=afresh).background()
    sections = known | {
        "Known so far": situation.brief,
        "The user prefers": "\n".join(f"- {each}" for each in situation.preferences),
    }
    titled = [f"{title}:\n{text}" for title, text in sections.items() if text]
    return "".join(f"{text}\n\n" for text in fit_together(titled, tokens))


def lines_of(value: Any) -> str:
    """A result as a person would read it."""
    if isinstance(value, dict) and not is_reference(value):
        return "\n".join(f"{name}: {text}" for name, item in value.items() if (text := lines_of(item)))
    if isinstance(value, list):
        return "\n".join("- " + lines_of(item).replace("\n", "\n  ") for item in value)
    return as_text(value).strip()


def _entry(number: int, outcome: Outcome) -> str:
    step = outcome.step
    input = clip(compact(step.input if outcome.input is None else outcome.input), _INPUT_CHARS)
    what = f"{step.agent} {input}" if step.agent else step.question or step.request or ""
    if step.pipeline is not None:
        what = f"the pipeline {step.pipeline} {input}"
    lines = [f"Step {number} ({step.id}), {what}: {outcome.status}"]
    if outcome.error:
        lines.append(f"Error: {outcome.error}")
    if outcome.result is not None:
        lines.append(f"{'Result' if outcome.status == 'succeeded' else 'Output'}: {as_text(outcome.result)}")
    return "\n".join(lines)
