"""Writes a draft, scores it, and revises it with its own critique."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, Field

from switchboard import ADVANCED, Agent, Context, InputError, ModelError, Prompt, StepError
from switchboard.agents.react.material import fit, prompt
from switchboard.agents.shared.excerpts import needs_pictures, with_preferences
from switchboard.config import Settings, load_config
from switchboard.llm import Message, count_tokens, find_json
from switchboard.text import as_text

agent = Agent(
    "react",
    "Writes text from earlier results.",
    concurrency=4,
    timeout=1800,
    aggregate=True,
    uses_model=True,
    uses_previous=False,
)

_REVIEW_TOKENS = 150  # kept free for a critique. No call is capped, since thinking counts against a cap.
_CUT_OFF = (
    "The model's reply was cut off by its token limit. "
    "Raise `max_tokens` or `context` under [llm] in config.toml, or ask for less."
)
_READ_MORE = "Raise `max_parts` under [react] or `context` under [llm] in config.toml, or give it less."
_SCORE = {
    "type": "object",
    "properties": {"score": {"type": "integer", "minimum": 1, "maximum": 10}},
    "required": ["score"],
    "additionalProperties": False,
}


class ReactSettings(Settings):
    rounds: int = Field(2, ge=0, le=10)  # revisions
    good_score: int = Field(8, ge=1, le=10)
    max_parts: int = Field(12, ge=1, le=200)


class Rating(BaseModel):
    score: float = Field(ge=0, le=10)


@agent.action(
    answers=True,
    result="derived",
    examples=[
        {"request": "Write a haiku about rain", "input": {"task": "Write a haiku about rain"}},
        {"request": "Summarize it in French", "input": {"task": "Summarize it in French"}},
    ],
)
async def write(
    task: Prompt, ctx: Context, rounds: Annotated[int | None, Field(ge=0, le=10), ADVANCED] = None
) -> Any:
    """Summarize, explain, compare, translate or write text."""
    if not task.strip():
        raise InputError("task: it is empty. Say what to write.")
    settings = load_config().section("react", ReactSettings)
    ctx.llm.needs_pictures = needs_pictures(task, ctx)
    is_small = await ctx.llm.is_small()
    # A small model does best with what a person would paste in, and no rules.
    system = with_preferences("" if is_small else prompt("system"), ctx).strip()
    shape = "" if ctx.result_schema is None else f"\n\n{prompt('json', schema=as_text(ctx.result_schema))}"
    free = await ctx.llm.context_size() - count_tokens(system + shape) - _REVIEW_TOKENS
    fitted = await fit(task, ctx, free * 2 // 3, settings.max_parts)
    opening: list[Message] = [{"role": "system", "content": system}] if system else []
    opening.append({"role": "user", "content": fitted.text + shape})

    if ctx.result_schema is not None:
        value = await ctx.llm.json(opening, ctx.result_schema)
        if fitted.left_out:  # a value has no place to say so
            raise StepError(f"{fitted.left_out} {_READ_MORE}", value, retryable=False)
        return value

    if rounds is None:
        # A small model gives right and wrong drafts the same score.
        rounds = 0 if is_small and "rounds" not in settings.model_fields_set else settings.rounds
    text = await _draft(opening, ctx, ctx.progress if rounds else ctx.stream)
    if rounds:
        ctx.partial = text
        # A revision's prompt holds the draft, beside the room for the new one.
        if count_tokens(fitted.text) + 2 * count_tokens(text) <= free:
            text = await _improve(text, opening, ctx, rounds, settings.good_score)
        ctx.stream(text)
    remark = "".join(f"\n\n[{each}]" for each in (fitted.left_out, ctx.llm.unseen_note) if each)
    if remark:
        ctx.stream(remark)
    return text + remark


async def _draft(opening: list[Message], ctx: Context, on_text: Callable[[str], None]) -> str:
    reply = await ctx.llm.chat(opening, on_text=on_text)
    if reply.truncated:
        raise StepError(_CUT_OFF, reply.text, retryable=False)
    if not reply.text.strip():
        raise ModelError("The model's reply was empty.")
    return reply.text


async def _improve(best: str, opening: list[Message], ctx: Context, rounds: int, good: int) -> str:
    """Revises while that raises the score. Every call starts with `opening`, which the server has cached."""

    def about(draft: str, request: str) -> list[Message]:
        return [*opening, {"role": "assistant", "content": draft}, {"role": "user", "content": request}]

    async def score(draft: str) -> float:
        """A number alone, so that a good draft costs only a few tokens more."""
        reply = await ctx.llm.chat(about(draft, prompt("score")), schema=_SCORE)
        rating = Rating.model_validate(find_json(reply.text))
        ctx.progress(f"\n\nScore {rating.score:g}/10.\n")
        return rating.score

    try:
        top = await score(best)
        for _ in range(rounds):
            if top >= good:
                break
            critique = await ctx.llm.chat(about(best, prompt("critique")))
            ctx.progress(f"{critique.text}\n\n")
            request = prompt("revise", critique=critique.text)
            draft = await ctx.llm.chat(about(best, request), on_text=ctx.progress)
            if draft.text.strip() in ("", best.strip()) or draft.truncated:
                break
            if (points := await score(draft.text)) <= top:
                break
            best, top = draft.text, points
            ctx.partial = best
    except ValueError:
        ctx.progress("\n\nThe score was unusable. Keeping the best draft so far.\n")
    except ModelError as error:
        ctx.progress(f"\n\nThe review failed: {error} Keeping the best draft so far.\n")
    return best


def main() -> None:
    agent.serve()
