"""What a model is shown of earlier results and of the user's preferences."""

from typing import Any

from switchboard import Context
from switchboard.text import as_text, redact

_QUOTED_CHARS = 20  # a shorter text may be in the task by chance


def upstream(task: str, ctx: Context) -> dict[str, str]:
    """The ancestors' results by title, less what the task or an earlier result already holds."""
    sections: dict[str, str] = {}
    first: dict[str, str] = {}
    for step, result in ctx.aggregated.items():
        if text := redact(readable(result, task)):
            first.setdefault(text, step)
            repeated = first[text] != step and len(text) > _QUOTED_CHARS
            origin = f" ({redact(ctx.origins[step])})" if step in ctx.origins else ""
            sections[f"Result of step {step}{origin}"] = (
                f"The same as step {first[text]}." if repeated else text
            )
    return sections


def readable(value: Any, task: str) -> str:
    """A result as plain lines, which cost fewer tokens than JSON, less what the task already holds."""
    text = as_text(value).strip()
    if len(text) > _QUOTED_CHARS and text in task:
        return ""
    if isinstance(value, dict) and value:
        fields = ((name, readable(item, task)) for name, item in value.items())
        return "\n".join(f"{name}: {item}" for name, item in fields if item)
    if isinstance(value, list) and value:
        return "\n".join(f"- {line}" for item in value if (line := readable(item, task)))
    return text


def with_preferences(instructions: str, ctx: Context) -> str:
    listed = "".join(f"\n- {each}" for each in ctx.preferences)
    return f"{instructions}\n\nThe user's standing preferences:{listed}" if listed else instructions
