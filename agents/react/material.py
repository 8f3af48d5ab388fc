"""What a draft is written from, made to fit the model's context."""

import asyncio
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from common import Context
from common.llm import count_tokens, fit_text
from common.text import as_text

_NOTE_TOKENS = range(40, 400)  # for one condensed part
_FRAME_TOKENS = 120  # a prompt's own words, and the chat template's
_TASK_TOKENS = 500  # of a long task, repeated with each part
_PARALLEL = 2


class Fitted(NamedTuple):
    text: str
    left_out: str = ""  # a sentence for the reader


@cache
def prompt(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.md").read_text("utf-8").strip()


async def fit(task: str, ctx: Context, room: int, max_parts: int) -> Fitted:
    """The task after its material, in at most `room` tokens."""
    material = "\n\n".join(_material(task, ctx))
    if ctx.query.strip() and ctx.query.strip() not in task:
        task = f"{task}\n\n(This is part of the user's request: {ctx.query})"
    if count_tokens(whole := _joined(material, task)) <= room:
        return Fitted(whole)
    if count_tokens(task) > room // 3:
        # Results were inserted into the task. What it asks for stands at one end or the other.
        material = f"{material}\n\n{task}".strip()
        task = fit_text(task, min(room // 4, _TASK_TOKENS))
    notes = await _condense(material, task, ctx, room - count_tokens(_joined(" ", task)), max_parts)
    return Fitted(_joined(notes.text, task), notes.left_out)


def _joined(material: str, task: str) -> str:
    return f"Material:\n\n{material}\n\nTask: {task}" if material else task


def _material(task: str, ctx: Context) -> Iterator[str]:
    if ctx.brief:
        yield ctx.brief
    seen: set[str] = set()
    for step, result in ctx.aggregated.items():
        text = _readable(result, task)
        if text and text not in seen:
            seen.add(text)
            yield f"Result of {step}:\n{text}"


def _readable(value: Any, task: str) -> str:
    """A result as plain lines, which cost fewer tokens than JSON, less what the task already holds."""
    text = as_text(value).strip()
    if len(text) > 20 and text in task:
        return ""
    if isinstance(value, dict):
        fields = ((name, _readable(item, task)) for name, item in value.items())
        return "\n".join(f"{name}: {item}" for name, item in fields if item)
    if isinstance(value, list):
        return "\n".join(f"- {line}" for item in value if (line := _readable(item, task)))
    return text


async def _condense(material: str, task: str, ctx: Context, room: int, max_parts: int) -> Fitted:
    """Notes on each part. Past `max_parts`, the middle is left out: a log's cause is at its end."""
    size = await ctx.llm.context_size() * 3 // 4 - count_tokens(task) - _FRAME_TOKENS
    count = max(1, min(max_parts, room // (_NOTE_TOKENS.start + 20)))
    parts: list[str] = []
    rest = material
    while rest and len(parts) < max(1, count - 1):
        parts.append(_start(rest, size))
        rest = rest[len(parts[-1]) :]
    if rest and count > 1:
        parts.append(_start(rest[::-1], size)[::-1])
    tokens = max(16, min(_NOTE_TOKENS.stop, size // 3, (room - 40) // len(parts) - 10))
    left_out = ""
    if missing := len(material) - sum(map(len, parts)):
        left_out = f"The input was too long: {missing:,} of its {len(material):,} characters were left out."
    ctx.progress(f"The input does not fit the model's context. Condensing it in {len(parts)} parts.\n")
    slots = asyncio.Semaphore(_PARALLEL)

    async def note(number: int, part: str) -> str:
        text = prompt("condense").format(
            number=number, count=len(parts), part=part, task=task, words=tokens // 2
        )
        async with slots:
            reply = await ctx.llm.chat([{"role": "user", "content": text}], max_tokens=tokens)
        ctx.progress(f"Condensed part {number}.\n")
        return f"Notes on part {number}: {_start(reply.text.strip(), tokens)}"

    notes = [asyncio.create_task(note(number, part)) for number, part in enumerate(parts, 1)]
    try:
        return Fitted("\n\n".join([*await asyncio.gather(*notes), left_out]).strip(), left_out)
    finally:
        for each in notes:
            each.cancel()


def _start(text: str, tokens: int) -> str:
    """As much of a text's start as fits, ending with a whole line where that loses little."""
    piece = text[: max(1, tokens) * 8]
    while (used := count_tokens(piece)) > tokens and len(piece) > 1:
        piece = piece[: max(1, min(len(piece) - 1, len(piece) * tokens // used))]
    line = piece.rfind("\n") + 1
    return piece[:line] if len(piece) < len(text) and line > len(piece) * 0.8 else piece
