"""Writes a draft, scores it, and revises it with its own critique."""

from typing import Annotated

from pydantic import BaseModel, Field

from switchboard import ADVANCED, Agent, Context, InputError, ModelError, Prompt
from switchboard.agents.react.material import fit, prompt
from switchboard.agents.shared.excerpts import with_preferences
from switchboard.config import Settings, load_config
from switchboard.llm import Completion, count_tokens, find_json

agent = Agent(
    "react",
    "Writes text from earlier results.",
    concurrency=4,
    timeout=1800,
    aggregate=True,
    uses_model=True,
    uses_previous=False,
)

_REVIEW_TOKENS = 150
_DRAFT_TOKENS = 4096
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
) -> str:
    """Summarize, explain, compare, translate or write text."""
    if not task.strip():
        raise InputError("task: it is empty. Say what to write.")
    settings = load_config().section("react", ReactSettings)
    rounds = settings.rounds if rounds is None else rounds
    system = with_preferences(prompt("system"), ctx)
    # A revision's prompt holds the draft and its review, beside the room for the new draft.
    free = await ctx.llm.context_size() - count_tokens(system) - _REVIEW_TOKENS
    fitted = await fit(task, ctx, free * 2 // 3, settings.max_parts)
    room = (free - count_tokens(fitted.text)) // (2 if rounds else 1)
    tokens = max(16, min(room, ctx.llm.settings.max_tokens or _DRAFT_TOKENS))
    # Left to itself, a small model copies its material out.
    nudge = f"\n\n{prompt('small')}" if ctx.aggregated and await ctx.llm.is_small() else ""
    opening = [{"role": "system", "content": system}, {"role": "user", "content": fitted.text + nudge}]

    best = await ctx.llm.chat(opening, max_tokens=tokens, on_text=ctx.progress if rounds else ctx.stream)
    if not best.text.strip():
        raise ModelError("The model's reply was empty.")
    if rounds:
        ctx.partial = best.text
        best = await _improve(best, opening, ctx, rounds, settings.good_score, tokens)
        ctx.stream(best.text)
    cut = f"This reply stops at its limit of {tokens:,} tokens." if best.truncated else ""
    if remarks := "".join(f"\n\n[{remark}]" for remark in (fitted.left_out, cut) if remark):
        ctx.stream(remarks)
    return best.text + remarks


async def _improve(
    best: Completion, opening: list[dict[str, str]], ctx: Context, rounds: int, good: int, tokens: int
) -> Completion:
    """Revises while that raises the score. Every call starts with `opening`, which the server has cached."""

    def about(draft: Completion, request: str) -> list[dict[str, str]]:
        return [*opening, {"role": "assistant", "content": draft.text}, {"role": "user", "content": request}]

    async def score(draft: Completion) -> float:
        """A number alone, so that a good draft costs only a few tokens more."""
        reply = await ctx.llm.chat(about(draft, prompt("score")), schema=_SCORE, max_tokens=_REVIEW_TOKENS)
        rating = Rating.model_validate(find_json(reply.text))
        ctx.progress(f"\n\nScore {rating.score:g}/10.\n")
        return rating.score

    try:
        top = await score(best)
        for _ in range(rounds):
            if top >= good:
                break
            critique = await ctx.llm.chat(about(best, prompt("critique")), max_tokens=_REVIEW_TOKENS)
            ctx.progress(f"{critique.text}\n\n")
            request = prompt("revise", critique=critique.text)
            draft = await ctx.llm.chat(about(best, request), max_tokens=tokens, on_text=ctx.progress)
            if draft.text.strip() in ("", best.text.strip()) or draft.truncated:
                break
            if (points := await score(draft)) <= top:
                break
            best, top, ctx.partial = draft, points, draft.text
    except ValueError:
        ctx.progress("\n\nThe score was unusable. Keeping the best draft so far.\n")
    except ModelError as error:
        ctx.progress(f"\n\nThe review failed: {error} Keeping the best draft so far.\n")
    return best


def main() -> None:
    agent.serve()
