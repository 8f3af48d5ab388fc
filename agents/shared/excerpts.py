"""What a model is shown of earlier results and of the user's preferences."""

from typing import Any

from switchboard import Context
from switchboard.files import is_picture, is_reference, references_in
from switchboard.llm import are_pictures, texts_of
from switchboard.text import as_text, redact

_QUOTED_CHARS = 20  # a shorter text may be in the task by chance


async def files_of(task: str, ctx: Context) -> dict[str, str]:
    """The texts of the files that a step works from, by name, less those that an earlier step has read."""
    texts = await texts_of([task, ctx.aggregated, ctx.attachments])
    return {name: redact(text) for name, text in texts.items() if text not in ctx.aggregated.values()}


def needs_pictures(task: str, ctx: Context) -> bool:
    """Whether the step makes no sense to a model that cannot see. A JSON value has no place to say so."""
    is_named = any(map(is_picture, references_in(task)))
    return (
        is_named or ctx.result_schema is not None or are_pictures(ctx.aggregated.values() or ctx.attachments)
    )


def upstream(task: str, ctx: Context, files: dict[str, str] | None = None) -> dict[str, str]:
    """The ancestors' results by title, less what the task or an earlier result already holds."""
    sections = {f"The file {name}": text for name, text in (files or {}).items()}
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
    if isinstance(value, dict) and value and not is_reference(value):
        fields = ((name, readable(item, task)) for name, item in value.items())
        return "\n".join(f"{name}: {item}" for name, item in fields if item)
    if isinstance(value, list) and value:
        return "\n".join(f"- {line}" for item in value if (line := readable(item, task)))
    return text


def with_preferences(instructions: str, ctx: Context) -> str:
    listed = "".join(f"\n- {each}" for each in ctx.preferences)
    return f"{instructions}\n\nThe user's standing preferences:{listed}" if listed else instructions
