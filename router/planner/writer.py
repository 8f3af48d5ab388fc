"""Has the model add steps to a draft, and asks again while its reply is not a valid plan."""

from switchboard.common.errors import InputError, ModelError
from switchboard.common.llm import LLM, Message, count_tokens, fit_text
from switchboard.common.text import one_line
from switchboard.router.planner.draft import Draft
from switchboard.router.planner.parse import StepReader
from switchboard.router.planner.prompt import Briefing, Finished
from switchboard.router.planner.prompts import prompt

_TRIES = 3


async def write(llm: LLM, briefing: Briefing, draft: Draft, room: int) -> None:
    opening, schema = briefing.prepare(room - count_tokens(briefing.task))
    resumed = f"\n\n{_continuation(draft)}" if draft.kept else ""
    turns: list[Message] = [{"role": "user", "content": briefing.task + resumed}]
    for _ in range(_TRIES):
        draft.begin()
        reader = StepReader(lambda written: briefing.take(written, draft))
        try:
            reply = await llm.chat(
                [*opening, *turns], schema=schema, on_text=reader.feed, phase=briefing.phase
            )
            return reader.finish(reply)
        except Finished:
            return
        except InputError as error:
            problem = str(error)
        turns[1:] = [
            {"role": "assistant", "content": fit_text(reader.text, 120) or "(nothing)"},
            {"role": "user", "content": prompt("again", problem=problem, next=_continuation(draft))},
        ]
    wrote = "" if reader.count else f' It wrote: "{one_line(reader.text)}".'
    raise ModelError(
        f"The model wrote no valid plan in {_TRIES} tries: {problem}{wrote} "
        "Reword the request, or choose a stronger model under [llm] in config.toml.",
        retryable=False,
    )


def _continuation(draft: Draft) -> str:
    kept = list(enumerate(draft.steps, 1))[draft.first :]
    if not kept:
        return 'Write it again, as {"steps":[...]}.'
    lines = (f"{n}. {step.agent or 'ask'} {one_line(step.question or step.input, 100)}" for n, step in kept)
    return prompt("continue", steps=fit_text("\n".join(lines), 300), number=len(draft.steps) + 1)
