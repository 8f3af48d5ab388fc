"""The later turns of a small model, which cannot follow a conversation. Each prompt stands on its own."""

from typing import Any

from switchboard.common.llm import Message, count_tokens, fit_text
from switchboard.common.text import clip
from switchboard.common.values.origins import about_pasted_text, origin_of
from switchboard.router.planner.actions import Verb
from switchboard.router.planner.context import Situation
from switchboard.router.planner.digest import background, digest, lines_of
from switchboard.router.planner.lessons import task_field

MOST_TURNS = 4


def report(situation: Situation) -> str:
    """After a change, the results themselves are the answer: a small model that retells them alters them."""
    steps = situation.steps
    if steps[-1].step.risk == "read" or any(each.status != "succeeded" for each in steps):
        return ""
    used = {id for each in steps for id in each.step.after}
    shown = (each for each in steps if each.step.id not in used or each.step.risk != "read")
    return "\n\n".join(lines_of(each.result) for each in shown).strip()


def reading_in_parts(situation: Situation, verbs: list[Verb]) -> dict[str, Any] | None:
    """A step that answers from results too long for one prompt, if an agent can and none has tried."""
    for verb in verbs:
        has_run = any(each.step.agent == verb.capability.agent.id for each in situation.steps)
        if (field := task_field(verb)) and verb.capability.action.answers and not has_run:
            read = [number for number, each in enumerate(situation.steps, 1) if each.status == "succeeded"]
            return {"do": verb.name, field: situation.request, "after": read}
    return None


def answer_prompt(situation: Situation, room: int) -> tuple[list[Message], str]:
    """The results and then the request, as if pasted in, with a note for the reader if some did not fit."""
    request = fit_text(situation.request, room // 3)
    if len(situation.steps) == 1:
        request = about_pasted_text(request, origin_of(situation.steps[0].input))
    known = background(situation, room // 3 - count_tokens(request))
    results = digest(situation.steps, room - count_tokens(known + request), plain=True)
    names = clip(", ".join(results.cut), 200)
    note = f"\n\n(Part of the results of {names} was left out to fit the model's context.)" if names else ""
    return [{"role": "user", "content": f"{known}{results.text}\n\n{request}"}], note
