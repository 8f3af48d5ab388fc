"""Each of the router's questions to its model."""

import asyncio
from collections.abc import Callable
from typing import Any, Literal

from switchboard.common.errors import InputError, ModelError
from switchboard.common.llm import LLM, Message, count_tokens, fit_text
from switchboard.common.llm.schemas import closed_object
from switchboard.common.protocol.plan import Step, Turn
from switchboard.common.text import clip
from switchboard.router.plan.templates import Lookup, references, render
from switchboard.router.planner import simple_turns
from switchboard.router.planner.actions import Verb, compact, verbs_of
from switchboard.router.planner.context import Situation, Verdict
from switchboard.router.planner.conversation import past_messages
from switchboard.router.planner.digest import background, digest
from switchboard.router.planner.draft import Draft, is_same
from switchboard.router.planner.guided import GuidedBriefing
from switchboard.router.planner.prompt import Briefing
from switchboard.router.planner.prompts import prompt
from switchboard.router.planner.writer import Writer

BriefingKind = Literal["auto", "full", "simple"]
OnText = Callable[[str], None]

_REPLY_TOKENS = 8000  # kept free for the reply, or a quarter of a smaller context
_VERDICT = closed_object({"reason": {"type": "string"}, "met": {"type": "boolean"}})
_CUT = "The answer stops short, at the model's token limit. Raise `max_tokens` under [llm] in config.toml."


class Planner:
    def __init__(self, llm: LLM, situation: Situation, briefing: BriefingKind = "auto") -> None:
        self.llm = llm
        self.situation = situation
        self.spec = situation.spec
        self.verbs = verbs_of(situation.catalog)
        self._briefing = briefing

    async def plan(self, on_step: Callable[[Step], None]) -> Turn:
        """A request's first turn. Each step is handed over as soon as it is written."""
        draft = Draft(self.situation, self.verbs, on_step, first=0)
        await self._write(draft, "plan", self._request(await self._room() // 2))
        turn = draft.turn()
        if not turn.goes_on and turn.answer is None:
            agents = ", ".join(dict.fromkeys(verb.capability.agent.id for verb in self.verbs)) or "none"
            reason = f" {draft.said['decline']}" if "decline" in draft.said else ""
            turn.problem = (
                f"No agent can serve this request.{reason} (Agents: {clip(agents, 300)}. "
                "`switchboard add` adds another.)"
            )
        return turn

    async def go_on(
        self, on_step: Callable[[Step], None], on_text: OnText, withdraw: Callable[[], None]
    ) -> Turn:
        """A later turn: the model has seen the results, and writes more steps or the answer."""
        past = self.situation.turns[-1]
        draft = Draft(self.situation, self.verbs, on_step, first=past.next_number - 1)
        if await self._is_simple():
            return await self._go_on_simply(draft, on_text)
        room = await self._room()
        briefing = self._full("answer", self._request(room // 2))
        opening, schema = briefing.prepare(room - count_tokens(briefing.task))
        opening.append({"role": "user", "content": briefing.task})
        room -= sum(count_tokens(message["content"]) for message in opening)
        messages = opening + await asyncio.to_thread(past_messages, self.situation, room)
        prose = await Writer(self.llm, draft).go_on(briefing, messages, schema, on_text, withdraw)
        if prose is None:
            return draft.turn()
        return Turn(answer=prose.text, problem=_CUT if prose.truncated else "")

    async def patch(self, failed: Step) -> list[Step]:
        """Steps to run before a pipeline's failed one runs again."""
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
        """Steps that take a pipeline another way."""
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
        messages = await self._about(prompt("compose", action=verb.entry), task, step.after)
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
        messages = await self._about(prompt("judge"), "Is the goal met?")
        return Verdict(**await self.llm.json(messages, _VERDICT, phase="judge"))

    async def _go_on_simply(self, draft: Draft, on_text: OnText) -> Turn:
        turns = self.situation.turns
        if any(self.situation.steps[number - 1].error for number in turns[-1].numbers):
            if len(turns) < simple_turns.MOST_TURNS:
                await self._write(draft, "replan", await self._repair_task("replan", shortfall=""))
            return draft.turn() if draft.added else Turn(problem="The model found no other way.", met=False)
        if report := simple_turns.report(self.situation):
            on_text(report)
            return Turn(answer=report)
        messages, note = simple_turns.answer_prompt(self.situation, await self._room())
        if note and (step := simple_turns.reading_in_parts(self.situation, self.verbs)):
            draft.begin()
            draft.add(step)
            return draft.turn()
        reply = await self.llm.chat(messages, on_text=on_text, phase="answer")
        if not reply.text.strip():
            raise ModelError("The model wrote no answer. `switchboard show` has the steps' results.")
        if note:
            on_text(note)
        return Turn(answer=reply.text + note, problem=_CUT if reply.truncated else "")

    async def _repair(self, phase: str, **values: str) -> list[Step]:
        draft = Draft(self.situation, self.verbs, lambda _step: None, first=len(self.situation.steps))
        await self._write(draft, phase, await self._repair_task(phase, **values))
        return draft.added

    async def _repair_task(self, phase: str, **values: str) -> str:
        room, outcomes = await self._room(), self.situation.steps
        task = prompt(phase, steps=digest(outcomes, room // 3).text, number=len(outcomes) + 1, **values)
        return f"{self._request(room // 5)}\n\n{task}"

    async def _write(self, draft: Draft, phase: str, task: str) -> None:
        simple = GuidedBriefing(self.verbs, phase, self.situation.request, task, self._voice())
        if await self._is_simple():
            briefings: list[Briefing] = [simple]
        else:
            briefings = [self._full(phase, task), *([simple] if self._briefing == "auto" else [])]
        await Writer(self.llm, draft).write(briefings, await self._room())

    def _full(self, phase: str, task: str) -> Briefing:
        briefing = Briefing(self.verbs, phase, self.situation.request, task, self._voice())
        briefing.has_turns = phase in ("plan", "answer") and not self.spec.plan_only
        briefing.is_delegated = self.situation.is_delegated
        return briefing

    async def _is_simple(self) -> bool:
        return await self.llm.is_small() if self._briefing == "auto" else self._briefing == "simple"

    async def _about(self, system: str, task: str, only: list[str] | None = None) -> list[Message]:
        """A question about the run's results."""
        room = await self._room() - count_tokens(system + task)
        request = self._request(room // 3)
        results = digest(self.situation.steps, room - count_tokens(request), only or None)
        text = f"{results.text}\n\nRequest: {request}\n\n{task}".strip()
        return [{"role": "system", "content": system}, {"role": "user", "content": text}]

    async def _room(self) -> int:
        context = await self.llm.context_size()
        return context - min(_REPLY_TOKENS, context // 4)

    def _request(self, tokens: int) -> str:
        spec = self.spec
        asked = self.situation.request or spec.request or f"Run the pipeline {spec.name}".strip()
        whole = (
            asked
            if spec.goal in ("", asked) or self.situation.is_delegated
            else f"{asked}\nGoal: {spec.goal}"
        )
        request = fit_text(whole, tokens)
        if count_tokens(whole) > tokens and self.llm.on_status and not self.situation.turns:
            self.llm.on_status(
                "The request is too long for the planner's model; it sees the start and the end."
            )
        known = background(self.situation, max(tokens - count_tokens(request), 0))
        return f"{known}The request now: {request}" if known else request

    def _voice(self) -> str:
        agents = sorted(self.situation.catalog.agents.items())
        persona = next((agent.persona for _, agent in agents if agent.persona and not agent.error), "")
        return persona and f"\n\n{prompt('persona', persona=clip(persona, 4000))}"
