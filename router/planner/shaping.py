"""Gives a request's answer the form that its caller asked for."""

from contextlib import suppress

from switchboard.common.llm import LLM, Message, fit_text
from switchboard.common.protocol.plan import RunSpec, Turn
from switchboard.common.text import as_text
from switchboard.common.values.validation import fitting_value
from switchboard.router.planner.prompts import prompt


async def shaped(llm: LLM, spec: RunSpec, turn: Turn) -> Turn:
    """A call of its own, since a turn must stay free to write steps, which no answer's schema allows."""
    schema, answer = spec.result_schema, turn.answer
    if schema is None or answer is None or turn.goes_on or turn.problem or turn.met is False:
        return turn
    with suppress(ValueError):
        fitting_value(answer, schema)
        return turn
    request = fit_text(spec.query, await llm.context_size() // 8)
    messages: list[Message] = [
        {"role": "system", "content": prompt("shape", schema=as_text(schema))},
        {"role": "user", "content": f"Request: {request}\n\nAnswer: {answer}"},
    ]
    return turn.model_copy(update={"answer": as_text(await llm.json(messages, schema, phase="shape"))})
