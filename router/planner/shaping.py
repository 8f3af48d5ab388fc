"""Gives a request's answer the form that its caller asked for."""

from switchboard.common.llm import LLM, Message, fit_text
from switchboard.common.llm.schemas import closed
from switchboard.common.protocol.plan import Turn
from switchboard.common.text import as_text
from switchboard.common.values.validation import fitting_value
from switchboard.router.planner.context import Situation
from switchboard.router.planner.digest import digest
from switchboard.router.planner.prompts import prompt


async def shaped(llm: LLM, situation: Situation, turn: Turn) -> Turn:
    """A call of its own, since a turn must stay free to write steps, which no answer's schema allows."""
    schema, answer = situation.result_schema, turn.answer
    if schema is None or answer is None or turn.goes_on or turn.problem or turn.met is False:
        return turn
    try:
        fitting_value(answer, closed(schema))  # a misnamed field would pass for one that was left out
        return turn
    except ValueError as error:
        problem = str(error)
    context = await llm.context_size()
    task = f"Request: {fit_text(situation.request, context // 8)}\n\nAnswer: {answer}"
    system = "shape"
    if situation.is_delegated:  # it was asked for JSON, so its answer may be wrong and not only in prose
        results = digest(situation.steps, context // 3).text
        system = "refit"
        task = f"{results}\n\n{task}\n\nWhat does not fit: {problem}".strip()
    messages: list[Message] = [
        {"role": "system", "content": prompt(system, schema=as_text(schema))},
        {"role": "user", "content": task},
    ]
    return turn.model_copy(update={"answer": as_text(await llm.json(messages, schema, phase="shape"))})
