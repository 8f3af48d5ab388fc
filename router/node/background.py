"""What a new run is told beside its request: the workspace's instructions, and the conversation so far."""

from pathlib import Path
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.llm import fit_text
from switchboard.common.protocol.messages import Entry
from switchboard.common.protocol.plan import Held
from switchboard.common.text import as_text, read_text
from switchboard.router.journal.views import title
from switchboard.router.node.situation import outcome_of
from switchboard.router.plan.catalog import Catalog
from switchboard.router.planner.digest import digest
from switchboard.router.run import privacy, shared_state
from switchboard.router.run.state import Run

_REQUESTS = 10  # earlier ones that a follow-up knows of
_LAST_ANSWER_TOKENS = 30_000  # "translate that" needs all of it
_OLDER_ANSWER_TOKENS = 2_000
_RESULT_TOKENS = 4_000
_INSTRUCTION_TOKENS = 8_000
_UNFINISHED = "(That work has not ended yet.)"


def instructions(workspace: Path) -> str:
    """`AGENTS.md`. A link may lead to another page, but not to a key file or out of the workspace."""
    file = (workspace / "AGENTS.md").resolve()
    if not file.is_file():
        return ""
    root = workspace.resolve()
    if not file.is_relative_to(root) or file.suffix.lower() != ".md":
        raise InputError(
            f"{workspace / 'AGENTS.md'} leads to {file}, which is no Markdown file of the workspace."
        )
    return fit_text(read_text(file).replace("\r\n", "\n").strip(), _INSTRUCTION_TOKENS)


def following(before: Run, catalog: Catalog) -> dict[str, Any]:
    """The fields of a RunSpec that carry an earlier run on."""
    spec = before.spec
    ending = before.error and f"(It failed: {before.error})" if before.ended else _UNFINISHED
    said = "\n".join(filter(None, [as_text(before.answer), ending]))
    worked = [outcome_of(state) for state in before.plan if state.result != before.answer]
    results = [fit_text(spec.earlier_results, _RESULT_TOKENS // 2), digest(worked, _RESULT_TOKENS).text]
    history = _recent([*spec.history, (spec.query or title(before), said)])
    return {
        "follows": before.id,
        "earlier_attachments": spec.all_attachments,
        "history": history,
        "held": privacy.handed_on(before, [history, results], catalog),
        "earlier_results": "\n\n".join(filter(None, results)),
        "inherited": [Entry.model_validate(entry) for entry in shared_state.merge(before, before.plan)],
    }


def retold(history: list[tuple[str, str]]) -> dict[str, Any]:
    """The same for a conversation that the caller tells of.

    Nothing is known of what its answers drew on, so they may be anything, and vouch for no address.
    """
    has_answers = any(answer for _, answer in history)
    return {"history": _recent(history), "held": Held(private=has_answers, outside=has_answers)}


def with_callers(instructions: str, callers: str) -> str:
    return "\n\n".join(filter(None, [instructions, fit_text(callers.strip(), _INSTRUCTION_TOKENS)]))


def _recent(history: list[tuple[str, str]]) -> list[tuple[str, str]]:
    *older, (last_request, last_answer) = history[-_REQUESTS:]
    shortened = [(request, fit_text(answer, _OLDER_ANSWER_TOKENS)) for request, answer in older]
    return [*shortened, (last_request, fit_text(last_answer, _LAST_ANSWER_TOKENS))]
