"""What a model is told about a step, whichever program it runs in."""

from switchboard.agents.shared.excerpts import upstream, with_preferences
from switchboard.common.config.agent_file import AgentFile
from switchboard.common.llm import count_tokens, fit_text
from switchboard.common.sdk.context import Context

PROMPTED = {"uses_model": True, "aggregate": True}  # the descriptor of an agent that uses this module
OUTSIDE_TOKENS = 60_000  # for a program that does not say what its model takes


def instructions(file: AgentFile, ctx: Context) -> str:
    persona = file.system_prompt or f"You are {file.alias or file.name}. {file.role}"
    return with_preferences(persona.strip(), ctx)


def assignment(task: str, ctx: Context, tokens: int) -> str:
    """The task, after as much of what led to it as fits. The task has first call on the room."""
    task = fit_text(task, tokens)
    sections = {"The user's request": ctx.query, "Shared notes": ctx.brief}
    wanted = {title: text.strip() for title, text in sections.items() if text.strip() not in task}
    wanted |= upstream(task, ctx)
    room = tokens - count_tokens(task)
    # Short sections go first, so that what they leave over goes to the long ones.
    for left, title in zip(
        range(len(wanted), 0, -1), sorted(wanted, key=lambda each: len(wanted[each])), strict=True
    ):
        wanted[title] = f"# {title}\n{fit_text(wanted[title], room // left - count_tokens(title) - 4)}\n\n"
        room -= count_tokens(wanted[title])
    return f"{''.join(wanted.values())}# Your task\n{task}" if wanted else task
