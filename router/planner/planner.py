"""Each of the router's questions to its model."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from switchboard.common.errors import InputError, ModelError, StepError
from switchboard.common.llm import LLM, Message, count_tokens, fit_text
from switchboard.common.llm.schemas import closed_object
from switchboard.common.protocol.plan import Step
from switchboard.common.text import clip
from switchboard.router.plan.templates import Lookup, references, render
from switchboard.router.planner import wording
from switchboard.router.planner.actions import Verb, compact, verbs_of
from switchboard.router.planner.context import Outcome, Situation, Verdict
from switchboard.router.planner.digest import background, digest, lines_of
from switchboard.router.planner.draft import Draft, is_same
from switchboard.router.planner.guided import GuidedBriefing
from switchboard.router.planner.prompt import Briefing
from switchboard.router.planner.prompts import prompt
from switchboard.router.planner.writer import write

_REPLY_TOKENS = 8000  # kept free for the reply, or a quarter of a smaller context
_VERDICT = closed_object({"reason": {"type": "string"}, "met": {"type": "boolean"}})


class Planner:
    def __init__(self, llm: LLM, situation: Situation) -> None:
        self.llm = llm
        self.situation = situation
        self.spec = situation.spec
        self.verbs = verbs_of(situation.catalog)

    async def plan(self, on_step: Callable[[Step], None]) -> str | None:
        """Hands over each step as soon as it is written. Returns the answer if no step is needed."""
        draft = Draft(self.situation, self.verbs, on_step, repair=False)
        request = self._request(await self._room() // 2)
        await self._write(draft, "plan", request)
        if draft.steps:
            return None
        if "reply" in draft.said:
            return draft.said["reply"]
        agents = ", ".join(dict.fromkeys(verb.capability.agent.id for verb in self.verbs)) or "none"
        reason = f" {draft.said['decline']}" if "decline" in draft.said else ""
        raise StepError(
            f"No agent can serve this request.{reason} (Agents: {clip(agents, 300)}. "
            "`switchboard add` adds another.)",
            retryable=False,
        )

    async def patch(self, failed: Step) -> list[Step]:
        """Steps to run before a failed one runs again."""
        outcomes = self.situation.steps
        number = next(
            (n for n, each in enumerate(outcomes, 1) if each.step.id in (failed.id, failed.parent)), ""
        )
        steps = await self._repair("patch", failed=f"{number} ({failed.id})")
        # The failed step runs again anyway.
        while steps and is_same(steps[-1], failed):
            steps.pop()
        return [step.model_copy(update={"replaces": None}) for step in steps]

    async def replan(self) -> list[Step]:
        """Steps that take another way."""
        return await self._repair("replan", shortfall=clip(self.situation.shortfall, 600))

    async def compose(self, step: Step, lookup: Lookup) -> dict[str, Any]:
        """A step's whole input, now that the results it depends on are known."""
        capability = self.situation.catalog.select(step.agent, step.input)
        verb = next(
            (verb for verb in self.verbs if verb.capability is capability), Verb(step.agent, capability, None)
        )
        given = dict(step.input) if isinstance(step.input, dict) else {}
        linked = {name for name, value in given.items() if not step.literal and any(references(value))}
        # A result is inserted as it is, except into code, where the model must write it out.
        filled = {name: render(given[name], lookup) for name in linked - capability.templates}
        given = {name: value for name, value in given.items() if name not in linked}
        fields = {name: field for name, field in verb.schema["properties"].items() if name not in filled}
        schema = closed_object(fields, (name for name in verb.schema["required"] if name in fields))
        # The results follow in the prompt, so references to them stay as names.
        wanted = render(step.compose, lambda each: each.text if each.kind == "step" else lookup(each))
        task = f"The step's input so far: {clip(compact(step.input), 600)}\nWhat it must be: {wanted}"
        messages, _ = await self._about(prompt("compose", action=verb.entry), task, step.after)
        written = await self.llm.json(messages, schema, phase="compose")
        input: dict[str, Any] = capability.coerce(
            written["input"] if verb.nested else given | written | filled
        )
        try:
            capability.validate(input)
        except InputError as error:
            raise ModelError(f"The model composed an input that is not valid: {error}") from None
        return input

    async def judge(self) -> Verdict:
        messages, _ = await self._about(prompt("judge"), "Is the goal met?")
        return Verdict(**await self.llm.json(messages, _VERDICT, phase="judge"))

    async def answer(self, on_text: Callable[[str], None]) -> str:
        small = await self.llm.is_small()
        if small and (report := self._report()):
            on_text(report)
            return report
        messages, cut = await self._about(prompt("answer") + self._voice(), "", plain=small)
        reply = await self.llm.chat(messages, on_text=on_text, phase="answer")
        if not reply.text.strip():
            raise ModelError("The model wrote no answer. `switchboard show` has the steps' results.")
        note = "\n\n(The answer stops here, at the model's token limit.)" if reply.truncated else ""
        if cut:
            names = clip(", ".join(cut), 200)
            note += f"\n\n(Part of the results of {names} was left out to fit the model's context.)"
        if note:
            on_text(note)
        return reply.text + note

    async def _repair(self, phase: str, **values: str) -> list[Step]:
        draft = Draft(self.situation, self.verbs, lambda _step: None, repair=True)
        room, outcomes = await self._room(), self.situation.steps
        task = prompt(phase, steps=digest(outcomes, room // 3).text, number=len(outcomes) + 1, **values)
        await self._write(draft, phase, f"{self._request(room // 5)}\n\n{task}")
        return draft.added

    async def _write(self, draft: Draft, phase: str, task: str) -> None:
        kind = GuidedBriefing if await self.llm.is_small() else Briefing
        briefing = kind(self.verbs, phase, self.spec.query, task, self._voice())
        await write(self.llm, briefing, draft, await self._room())

    async def _about(
        self, system: str, task: str, only: list[str] | None = None, plain: bool = False
    ) -> tuple[list[Message], list[str]]:
        """A question about the run's results, and the steps that did not fit in it."""
        room = await self._room() - count_tokens(system + task)
        request = self._request(room // 3)
        results = digest(self.situation.steps, room - count_tokens(request), only or None, plain)
        text = f"{results.text}\n\nRequest: {request}\n\n{task}".strip()
        return [{"role": "system", "content": system}, {"role": "user", "content": text}], results.cut

    async def _room(self) -> int:
        context = await self.llm.context_size()
        return context - min(_REPLY_TOKENS, context // 4)

    def _request(self, tokens: int) -> str:
        spec = self.spec
        asked = spec.query or spec.request or f"Run the pipeline {spec.name}".strip()
        whole = asked if spec.goal in ("", asked) else f"{asked}\nGoal: {spec.goal}"
        request = fit_text(whole, tokens)
        if request != whole and self.llm.on_status:
            self.llm.on_status(
                "The request is too long for the planner's model; it sees the start and the end."
            )
        known = background(self.situation, max(tokens - count_tokens(request), 0))
        return f"{known}The request now: {request}" if known else request

    def _report(self) -> str:
        """The results themselves, where they need no wording: a small model that retells them changes them.

        That is so after a change, and when each clause of the request had a step and none asked about a text.
        """
        steps, request = self.situation.steps, self.spec.query
        if not steps or any(each.status != "succeeded" for each in steps):
            return ""
        asks = {"?", "？"} & set(request) and not all(isinstance(each.result, list) for each in steps)
        if steps[-1].step.risk == "read" and (asks or len(steps) != len(wording.clauses(request))):
            return ""
        used = {id for each in steps for id in each.step.after}
        shown = (each for each in steps if each.step.id not in used or each.step.risk != "read")
        return "\n\n".join(lines_of(each.result) for each in shown).strip()

    def _voice(self) -> str:
        agents = sorted(self.situation.catalog.agents.items())
        persona = next((agent.persona for _, agent in agents if agent.persona and not agent.error), "")
        return persona and f"\n\n{prompt('persona', persona=clip(persona, 4000))}"


def is_answer(situation: Situation) -> bool:
    """Whether the last step's result can stand as the answer: prose that drew on every other step."""
    if not situation.steps or any(each.status != "succeeded" for each in situation.steps):
        return False
    last: Outcome = situation.steps[-1]
    needed = {id for each in situation.steps for id in each.step.after}
    if not isinstance(last.result, str) or any(each.step.id not in needed for each in situation.steps[:-1]):
        return False
    with suppress(InputError):
        return situation.catalog.select(last.step.agent, last.step.input).action.answers
    return False
