"""Merges what steps report. The merge follows the plan's order, never the order of finishing."""

from collections.abc import Iterable

from switchboard.common.protocol.messages import Entry
from switchboard.common.protocol.views import EntryView
from switchboard.common.text import clip, one_line
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

_SUMMARY_CHARS = 400
_BRIEF_CHARS = 3000
_BRIEF_ORDER = ("issue", "decision", "fact", "artifactRef", "resource")


def output_of(state: StepState) -> object:
    """A command's result stands for what it printed."""
    result = state.result
    return result["stdout"] if isinstance(result, dict) and "stdout" in result else result


def summary_of(state: StepState) -> str:
    if state.error:
        return f"{state.step.id} failed: {one_line(state.error, _SUMMARY_CHARS)}"
    return one_line(state.summary or output_of(state), _SUMMARY_CHARS)


def merge(run: Run, states: Iterable[StepState]) -> list[EntryView]:
    reported = [(entry, "") for entry in run.spec.inherited]
    for state in sorted((s for s in states if s.entries or s.error or s.children), key=lambda s: s.index):
        for source in state.family():
            reported += [(entry, source.step.id) for entry in source.entries]
        if state.error and not (state.replaced_by and run.steps[state.replaced_by].status == "succeeded"):
            reported.append((Entry(kind="issue", text=summary_of(state)), state.step.id))
    if not reported:
        return []
    replacing = {(_plain(entry.supersedes), _plain(entry.text)) for entry, _ in reported if entry.supersedes}
    superseded = {old for old, _ in replacing}
    merged: dict[tuple[str, str, str], EntryView] = {}
    for entry, step in reported:
        key, text = _plain(entry.key), _plain(entry.text)
        if text in superseded or (key in superseded and (key, text) not in replacing):
            continue
        blank: EntryView = {
            "kind": entry.kind,
            "text": entry.text,
            "key": entry.key,
            "steps": [],
            "conflict": False,
        }
        view = merged.setdefault((entry.kind, key, text), blank)
        if step and view["steps"][-1:] != [step]:
            view["steps"].append(step)
    first: dict[str, EntryView] = {}
    for (kind, key, _), view in merged.items():
        if kind == "decision" and key and first.setdefault(key, view) is not view:
            first[key]["conflict"] = view["conflict"] = True
    return list(merged.values())


def line(entry: EntryView) -> str:
    label = " ".join(filter(None, ["conflicting" if entry["conflict"] else "", entry["kind"], entry["key"]]))
    return f"- {label}: {one_line(entry['text'], 4000)}"


def brief(entries: list[EntryView]) -> str:
    """The entries for a prompt, the most pressing first, within a fixed size."""
    lines: list[str] = []
    room = _BRIEF_CHARS
    for entry in sorted(entries, key=lambda entry: _BRIEF_ORDER.index(entry["kind"])):
        text = clip(line(entry), _SUMMARY_CHARS)
        if (room := room - len(text) - 1) < 0:
            return "\n".join([*lines, f"({len(entries) - len(lines)} more entries are left out.)"])
        lines.append(text)
    return "\n".join(lines)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
