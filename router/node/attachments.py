"""The files that a run starts with: those that its caller attached, and those of the conversation so far."""

from dataclasses import replace
from typing import Any

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.files.store import Store
from switchboard.common.llm import LLM, count_tokens, fit_together
from switchboard.common.llm.files import are_pictures, texts_of
from switchboard.common.protocol.commands import Start
from switchboard.common.protocol.plan import RunSpec, Turn
from switchboard.common.secrets.markers import redact
from switchboard.common.values.references import HASH, references_in
from switchboard.common.values.uploads import hand_over
from switchboard.router.journal.reader import History
from switchboard.router.planner.context import Situation

_TEXT_TOKENS = 60_000  # of attached files, in the planner's prompt
_CUT = "[Only part of this file is shown. A step can read the rest.]"


def take(command: Start, run: str, spec: RunSpec, history: History) -> RunSpec:
    """Has the run hold its files. A reference anywhere else in the command opens nothing."""
    given = hand_over(command.attachments, run)
    if not (given or spec.follows or command.plan):
        return spec
    try:
        if spec.follows:
            _inherit(spec.follows, run, [spec.earlier_attachments, spec.history, spec.earlier_results])
        if command.plan:
            _inherit(history.find(command.plan), run, [spec.params, spec.attachments])
    except OSError as error:
        raise InputError(f"The run's files cannot be stored: {error.strerror}.", status=507) from None
    earlier = [each for each in spec.earlier_attachments if each not in given][-limits.ATTACHMENTS :]
    spec = spec.model_copy(update={"attachments": given or spec.attachments, "earlier_attachments": earlier})
    return spec.model_copy(update={"params": spec.params | spec.attachment_params}) if spec.query else spec


def _inherit(source: str, run: str, told: Any) -> None:
    """Has a run hold those of another's files that it is told of."""
    theirs, ours = Store(source), Store(run)
    for reference in references_in(told):
        if theirs.holds(reference[HASH]):
            theirs.share(reference[HASH], ours)


async def with_texts(situation: Situation, llm: LLM) -> Situation:
    """Adds what the attached files say, as far as it fits."""
    if not (texts := await texts_of(situation.spec.all_attachments)):
        return situation
    room = min(await llm.context_size() // 4, _TEXT_TOKENS) - count_tokens(_CUT) * len(texts)
    fitted = fit_together(list(texts.values()), room)
    sections = [
        f"The file {name}:\n{shown}" + ("" if shown == redact(text) else f"\n{_CUT}")
        for (name, text), shown in zip(texts.items(), fitted, strict=True)
    ]
    return replace(situation, brief="\n\n".join(filter(None, [situation.brief, *sections])))


def is_blind_guess(situation: Situation, llm: LLM) -> bool:
    """Whether an answer would rest on pictures that the model has not seen, or has no place to say so."""
    if not llm.unseen:
        return False
    results = [each.result for each in situation.steps if each.status == "succeeded"]
    is_value = situation.result_schema is not None or situation.spec.result_schema is not None
    return is_value or are_pictures(results or situation.spec.attachments)


def owning_up(turn: Turn, situation: Situation, llm: LLM) -> Turn:
    """A last word says which pictures its model has not seen, whatever the model itself says."""
    if turn.goes_on or not llm.unseen:
        return turn
    if turn.answer is None or is_blind_guess(situation, llm):
        advice = "Choose a model that can see, under [llm] in config.toml." if llm.is_blind else ""
        return Turn(problem=" ".join(filter(None, [llm.unseen_note, advice, turn.problem])))
    return turn.model_copy(update={"answer": f"{turn.answer}\n\n[{llm.unseen_note}]"})
