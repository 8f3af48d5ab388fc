"""What a model is told about a step, whichever program it runs in."""

import asyncio

from switchboard.agents.shared.excerpts import files_of, needs_pictures, upstream, with_preferences
from switchboard.common.config.agent_file import AgentFile
from switchboard.common.errors import InputError, StepError
from switchboard.common.llm import count_tokens, fit_text, fit_together
from switchboard.common.sdk.context import Context
from switchboard.common.text import as_text
from switchboard.common.values.files import File
from switchboard.common.values.references import Reference, is_picture, replace_written

PROMPTED = {"uses_model": True, "aggregate": True}  # the descriptor of an agent that uses this module
OUTSIDE_TOKENS = 60_000  # for a program that does not say what its model takes


def instructions(file: AgentFile, ctx: Context) -> str:
    persona = file.system_prompt or f"You are {file.alias or file.name}. {file.role}"
    return with_preferences(persona.strip(), ctx)


def assignment(task: str, ctx: Context, tokens: int, files: dict[str, str] | None = None) -> str:
    """The task, after as much of what led to it as fits. The task has first call on the room."""
    task = fit_text(task, tokens)
    if ctx.result_schema is not None:
        task += f"\n\nYour final reply is JSON only, under this schema: {as_text(ctx.result_schema)}"
    sections = {"The user's request": ctx.query, "Shared notes": ctx.brief}
    wanted = {title: text.strip() for title, text in sections.items() if text.strip() not in task}
    wanted |= upstream(task, ctx, files)
    if not wanted:
        return task

    def framed(texts: list[str]) -> str:
        sections = (f"# {title}\n{text}\n\n" for title, text in zip(wanted, texts, strict=True))
        return f"{''.join(sections)}# Your task\n{task}"

    room = tokens - count_tokens(framed([""] * len(wanted)))
    return framed(fit_together(list(wanted.values()), room))


async def outside_assignment(task: str, ctx: Context, opens_paths: bool) -> str:
    """For a program that takes only text. One that runs on this machine is given a copy of each file."""

    def in_words(reference: Reference) -> str:
        try:
            file = File.of(reference)
        except InputError:  # any text can look like a reference
            return as_text(reference)
        if opens_paths:
            return str(file.path)
        if not is_picture(reference):
            return file.name
        if needs_pictures(task, ctx):
            raise StepError(
                f"This agent cannot be shown pictures, so it has not seen {file.name}.", retryable=False
            )
        return f"[The picture {file.name} is not shown to you. Do not guess at it. If it matters, say so.]"

    text = assignment(task, ctx, OUTSIDE_TOKENS, await files_of(task, ctx))
    return await asyncio.to_thread(replace_written, text, in_words)
