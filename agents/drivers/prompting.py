"""What a model is told about a step, whichever program it runs in."""

from typing import Any

from common.agent_file import AgentFile
from common.context import Context
from common.llm import count_tokens, fit_text
from common.text import as_text

PROMPTED = {"uses_model": True, "aggregate": True}  # the descriptor of an agent that uses this module
OUTSIDE_TOKENS = 60_000  # for a program that does not say what its model takes


def instructions(file: AgentFile, ctx: Context) -> str:
    persona = file.system_prompt or f"You are {file.alias or file.name}. {file.role}"
    preferences = "".join(f"\n- {each}" for each in ctx.preferences)
    return persona.strip() + (f"\n\nThe user's standing preferences:{preferences}" if preferences else "")


def assignment(task: str, ctx: Context, tokens: int) -> str:
    """The task, after as much of what led to it as fits. The task has first call on the room."""
    task = fit_text(task, tokens)
    sections = {"The user's request": ctx.query, "Shared notes": ctx.brief}
    sections |= {f"Result of step {step}": _readable(result) for step, result in ctx.aggregated.items()}
    wanted = {title: text.strip() for title, text in sections.items() if text.strip() not in task}
    room = tokens - count_tokens(task)
    # Short sections go first, so that what they leave over goes to the long ones.
    for left, title in zip(
        range(len(wanted), 0, -1), sorted(wanted, key=lambda each: len(wanted[each])), strict=True
    ):
        wanted[title] = f"# {title}\n{fit_text(wanted[title], room // left - count_tokens(title) - 4)}\n\n"
        room -= count_tokens(wanted[title])
    return f"{''.join(wanted.values())}# Your task\n{task}" if wanted else task


def _readable(result: Any) -> str:
    """A diff or a log is easier on a model as lines than as one JSON string."""
    if not isinstance(result, dict):
        return as_text(result)
    return "\n".join(
        f"{name}: {as_text(value)}" for name, value in result.items() if value not in ("", [], None)
    )
