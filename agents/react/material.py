"""What a draft is written from, made to fit the model's context."""

import asyncio
from pathlib import Path
from typing import NamedTuple

from switchboard import Context
from switchboard.agents.react.parts import Part, Passage, parts_of, passages_of
from switchboard.agents.shared.excerpts import files_of, upstream
from switchboard.llm import Prompts, about_pasted_text, count_tokens, fit_text, fit_together
from switchboard.text import redact

_NOTE_TOKENS = range(60, 800)  # for one condensed part
_FRAME_TOKENS = 120  # a prompt's own words, and the chat template's
_TASK_TOKENS = 500  # of a long task, repeated with each part
_PARALLEL = 2

prompt = Prompts(Path(__file__).parent / "prompts")


class Fitted(NamedTuple):
    text: str
    left_out: str = ""  # a sentence for the reader


async def fit(task: str, ctx: Context, room: int, max_parts: int) -> Fitted:
    """The background, the material and then the task, as if pasted in, in at most `room` tokens."""
    files = await files_of(task, ctx)
    results = upstream(task, ctx, files)
    material = _joined(*(f"{title}:\n{text}" for title, text in results.items()))
    quoting = task
    if ctx.query.strip() and ctx.query.strip() not in task:
        task = f"{task}\n\n(This is part of the user's request: {ctx.query})"
    if len(results) == 1 and await ctx.llm.is_small():  # it would write about the title
        [material] = results.values()
        if len(ctx.origins) == 1:
            task = about_pasted_text(task, *ctx.origins.values())
    if count_tokens(whole := _joined(ctx.brief, material, task)) <= room:
        return Fitted(whole)

    is_long_task = count_tokens(task) > room // 3
    if is_long_task:
        # Results were inserted into the task. What it asks for stands at one end or the other.
        inserted = Passage("the task", "", redact(task))
        task = fit_text(task, min(room // 4, _TASK_TOKENS))
    room -= count_tokens(task) + 4
    # The task may be about the background, so the material gives way first.
    least = room // 3 if is_long_task else min(count_tokens(material), room // 3)
    brief = fit_text(ctx.brief, room - least)
    shortened = "" if brief == redact(ctx.brief) else "The earlier conversation and notes were shortened."
    room -= count_tokens(brief)
    if not is_long_task and count_tokens(material) <= room:
        return Fitted(_joined(brief, material, task), shortened)

    passages = passages_of(files | ctx.aggregated, {name: name for name in files} | ctx.origins, quoting)
    if is_long_task:
        passages.append(inserted)
    reminder = fit_text(brief, min(room // 4, _TASK_TOKENS))
    notes = await _condense(passages, _joined(reminder, task), ctx, room, max_parts)
    return Fitted(_joined(brief, notes.text, task), f"{notes.left_out} {shortened}".strip())


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


async def _condense(passages: list[Passage], task: str, ctx: Context, room: int, max_parts: int) -> Fitted:
    """Notes on each part, under its sources. Those are put there by code, so no model can lose them."""
    size = await ctx.llm.context_size() * 3 // 4 - count_tokens(task) - _FRAME_TOKENS
    parts = parts_of(passages, size, most=min(max_parts, max(2, room // _NOTE_TOKENS.start)))
    total = sum(len(passage.text) for passage in passages)
    missing = total - sum(len(passage.text) for part in parts for passage in part.passages)
    remarks = []
    if missing:
        remarks.append(f"The input was too long: {missing:,} of its {total:,} characters were left out.")
    tokens = max(16, min(_NOTE_TOKENS.stop, size // 3, room // len(parts) - 20))
    ctx.progress(f"The input does not fit the model's context. Condensing it in {len(parts)} parts.\n")
    slots = asyncio.Semaphore(_PARALLEL)

    async def note(number: int, part: Part) -> str:
        values = {"number": number, "count": len(parts), "part": part.text, "words": tokens // 2}
        async with slots:
            reply = await ctx.llm.chat([{"role": "user", "content": prompt("condense", task=task, **values)}])
        if reply.truncated:
            remarks.append(f"The notes on part {number} were cut off by the token limit.")
        ctx.progress(f"Condensed part {number}.\n")
        return reply.text.strip()

    calls = [asyncio.create_task(note(number, part)) for number, part in enumerate(parts, 1)]
    try:
        notes = await asyncio.gather(*calls)
    finally:
        for each in calls:
            each.cancel()
    left_out = " ".join(remarks)
    room -= count_tokens(left_out) + 3 * len(parts)
    titles = fit_together([f"Notes on {part.sources}:" for part in parts], room * 2 // 3)
    notes = fit_together(notes, room - sum(map(count_tokens, titles)))
    return Fitted(_joined(*map("\n".join, zip(titles, notes, strict=True)), left_out), left_out)
