"""What a draft is written from, made to fit the model's context."""

import asyncio
from pathlib import Path
from typing import NamedTuple

from switchboard import Context
from switchboard.agents.shared.excerpts import upstream
from switchboard.llm import Prompts, count_tokens, first_part, fit_text
from switchboard.text import redact

_NOTE_TOKENS = range(40, 400)  # for one condensed part
_FRAME_TOKENS = 120  # a prompt's own words, and the chat template's
_TASK_TOKENS = 500  # of a long task, repeated with each part
_PARALLEL = 2

prompt = Prompts(Path(__file__).parent / "prompts")


class Fitted(NamedTuple):
    text: str
    left_out: str = ""  # a sentence for the reader


async def fit(task: str, ctx: Context, room: int, max_parts: int) -> Fitted:
    """The task after its material, in at most `room` tokens."""
    results = (f"{title}:\n{text}" for title, text in upstream(task, ctx).items())
    material = "\n\n".join(filter(None, [ctx.brief, *results]))
    if ctx.query.strip() and ctx.query.strip() not in task:
        task = f"{task}\n\n(This is part of the user's request: {ctx.query})"
    if count_tokens(whole := _joined(material, task)) <= room:
        return Fitted(whole)
    if count_tokens(task) > room // 3:
        # Results were inserted into the task. What it asks for stands at one end or the other.
        material = f"{material}\n\n{redact(task)}".strip()
        task = fit_text(task, min(room // 4, _TASK_TOKENS))
    notes = await _condense(material, task, ctx, room - count_tokens(_joined(" ", task)), max_parts)
    return Fitted(_joined(notes.text, task), notes.left_out)


def _joined(material: str, task: str) -> str:
    return f"Material:\n\n{material}\n\nTask: {task}" if material else task


async def _condense(material: str, task: str, ctx: Context, room: int, max_parts: int) -> Fitted:
    """Notes on each part. Past `max_parts`, the middle is left out: a log's cause is at its end."""
    size = await ctx.llm.context_size() * 3 // 4 - count_tokens(task) - _FRAME_TOKENS
    count = max(1, min(max_parts, room // (_NOTE_TOKENS.start + 20)))
    parts: list[str] = []
    rest = material
    while rest and len(parts) < max(1, count - 1):
        parts.append(first_part(rest, size))
        rest = rest[len(parts[-1]) :]
    if rest and count > 1:
        parts.append(first_part(rest[::-1], size)[::-1])
    tokens = max(16, min(_NOTE_TOKENS.stop, size // 3, (room - 40) // len(parts) - 10))
    left_out = ""
    if missing := len(material) - sum(map(len, parts)):
        left_out = f"The input was too long: {missing:,} of its {len(material):,} characters were left out."
    ctx.progress(f"The input does not fit the model's context. Condensing it in {len(parts)} parts.\n")
    slots = asyncio.Semaphore(_PARALLEL)

    async def note(number: int, part: str) -> str:
        text = prompt("condense", number=number, count=len(parts), part=part, task=task, words=tokens // 2)
        async with slots:
            reply = await ctx.llm.chat([{"role": "user", "content": text}], max_tokens=tokens)
        ctx.progress(f"Condensed part {number}.\n")
        return f"Notes on part {number}: {first_part(reply.text.strip(), tokens)}"

    notes = [asyncio.create_task(note(number, part)) for number, part in enumerate(parts, 1)]
    try:
        return Fitted("\n\n".join([*await asyncio.gather(*notes), left_out]).strip(), left_out)
    finally:
        for each in notes:
            each.cancel()
