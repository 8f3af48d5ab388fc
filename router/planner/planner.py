"""Each of the router's questions to its model."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from common.errors import InputError, ModelError, StepError
from common.llm import LLM, Message, count_tokens, fit_text
from common.llm.schemas import closed_object
from common.text import clip, one_line
from router.plan import Step
from router.planner.digest import background, digest
from router.planner.draft import Draft, is_same
from router.planner.grammar import plan_schema
from router.planner.menu import OWN_VERBS, Verb, compact, lessons, listing, shortlist, verbs_of
from router.planner.prompts import prompt
from router.planner.reader import StepReader
from router.situation import Outcome, Situation, Verdict
from router.templates import Reference, descend, references, render

_TRIES = 3
_REPLY_TOKENS = 8000  # kept free for the reply, or a quarter of a smaller context
_MENU_TOKENS = 24_000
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
        room = await self._room()
        await self._write(draft, "plan", self._request(room // 2), self.spec.query)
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
        steps = await self._repair("replan", shortfall=clip(self.situation.shortfall, 600))
        for failed in (each.step for each in self.situation.steps if each.status == "failed"):
            free = [step for step in steps if not step.replaces and self._stands_in(step, failed)]
            if free and all(step.replaces != failed.id for step in steps):
                free[-1].replaces = failed.id
        return steps

    async def compose(self, step: Step) -> dict[str, Any]:
        """A step's whole input, now that the results it depends on are known."""
        capability = self.situation.catalog.select(step.agent, step.input)
        verb = next(
            (verb for verb in self.verbs if verb.capability is capability), Verb(step.agent, capability, None)
        )
        given = dict(step.input) if isinstance(step.input, dict) else {}
        linked = {name for name, value in given.items() if not step.literal and any(references(value))}
        # A result is inserted as it is, except into code, where the model must write it out.
        filled = {name: render(given[name], self._result) for name in linked - capability.templates}
        given = {name: value for name, value in given.items() if name not in linked}
        fields = {name: field for name, field in verb.schema["properties"].items() if name not in filled}
        schema = closed_object(fields, (name for name in verb.schema["required"] if name in fields))
        task = f"The step's input so far: {clip(compact(step.input), 600)}\nWhat it must be: {step.compose}"
        messages, _ = await self._about(prompt("compose", action=verb.entry), task, step.after)
        written = await self.llm.json(
            messages, schema | {"additionalProperties": True} if not fields else schema, phase="compose"
        )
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
        messages, cut = await self._about(self._in_voice(prompt("answer")), "")
        reply = await self.llm.chat(messages, on_text=on_text, phase="answer")
        if not reply.text.strip():
            raise ModelError("The model wrote no answer. `switchboard show` has the steps' results.")
        note = "\n\n(The answer stops here, at the model's token limit.)" if reply.truncated else ""
        if cut:
            note += f"\n\n(Part of the results of {clip(', '.join(cut), 200)} was left out to fit the model's context.)"
        if note:
            on_text(note)
        return reply.text + note

    async def _repair(self, phase: str, **values: str) -> list[Step]:
        draft = Draft(self.situation, self.verbs, lambda _step: None, repair=True)
        room, outcomes = await self._room(), self.situation.steps
        task = prompt(phase, steps=digest(outcomes, room // 3).text, number=len(outcomes) + 1, **values)
        errors = " ".join(clip(each.error, 300) for each in outcomes if each.error)
        await self._write(
            draft, phase, f"{self._request(room // 5)}\n\n{task}", f"{self.spec.query} {errors}"
        )
        return draft.added

    async def _write(self, draft: Draft, phase: str, task: str, topic: str) -> None:
        """Has the model add steps to a draft, and asks again while its reply is not a valid plan."""
        own = list(OWN_VERBS) if phase == "plan" else ["ask"]
        room = await self._room() - count_tokens(task)
        rules = prompt("rules") + "\n"
        frame = self._in_voice(prompt("plan", rules=rules, actions=listing([], own)))
        room = min(room - count_tokens(frame), _MENU_TOKENS)
        verbs = shortlist(self.verbs, topic, room)
        system = self._in_voice(prompt("plan", rules=rules, actions=listing(verbs, own)))
        examples = lessons(verbs, room - count_tokens(listing(verbs, [])))
        opening: list[Message] = [{"role": "system", "content": system}, *examples]
        schema = plan_schema(verbs, own, replaces=phase == "replan")
        resumed = f"\n\n{self._continuation(draft)}" if draft.kept else ""
        turns: list[Message] = [{"role": "user", "content": task + resumed}]
        for _ in range(_TRIES):
            draft.begin()
            reader = StepReader(draft.add)
            try:
                reply = await self.llm.chat(
                    [*opening, *turns], schema=schema, on_text=reader.feed, phase=phase
                )
                return reader.finish(reply)
            except InputError as error:
                problem = str(error)
            again = prompt("again", problem=problem, next=self._continuation(draft))
            turns[1:] = [
                {"role": "assistant", "content": fit_text(reader.text, 120) or "(nothing)"},
                {"role": "user", "content": again},
            ]
        wrote = "" if problem.startswith("step") else f' It wrote: "{one_line(reader.text)}".'
        raise ModelError(
            f"The model wrote no valid plan in {_TRIES} tries: {problem}{wrote} "
            "Reword the request, or choose a stronger model under [llm] in config.toml.",
            retryable=False,
        )

    def _continuation(self, draft: Draft) -> str:
        kept = list(enumerate(draft.steps, 1))[draft.first :]
        lines = (
            f"{n}. {step.agent or 'ask'} {one_line(step.question or step.input, 100)}" for n, step in kept
        )
        if not kept:
            return 'Write it again, as {"steps":[...]}.'
        return prompt("continue", steps=fit_text("\n".join(lines), 300), number=len(draft.steps) + 1)

    async def _about(
        self, system: str, task: str, only: list[str] | None = None
    ) -> tuple[list[Message], list[str]]:
        """A question about the run's results, and the steps that did not fit in it."""
        room = await self._room() - count_tokens(system + task)
        request = self._request(room // 3)
        results = digest(self.situation.steps, room - count_tokens(request), only or None)
        text = f"{results.text}\n\nRequest: {request}\n\n{task}".strip()
        return [{"role": "system", "content": system}, {"role": "user", "content": text}], results.cut

    async def _room(self) -> int:
        context = await self.llm.context_size()
        return context - min(_REPLY_TOKENS, context // 4)

    def _request(self, tokens: int) -> str:
        goal = self.spec.goal and self.spec.goal != self.spec.query and f"Goal: {self.spec.goal}"
        whole = "\n".join(
            filter(None, [self.spec.query or (self.spec.name and f"Run {self.spec.name}."), goal])
        )
        request = fit_text(whole, tokens)
        if request != whole and self.llm.on_status:
            self.llm.on_status(
                "The request is too long for the planner's model; it sees the start and the end."
            )
        known = background(self.situation, max(tokens - count_tokens(request), 0))
        return f"{known}The request now: {request}" if known else request

    def _in_voice(self, system: str) -> str:
        agents = sorted(self.situation.catalog.agents.items())
        persona = next((agent.persona for _, agent in agents if agent.persona and not agent.error), "")
        return (
            f"{system}\n\nWhen you speak to the user, this is who you are:\n{clip(persona, 4000)}"
            if persona
            else system
        )

    def _stands_in(self, step: Step, failed: Step) -> bool:
        """Unless the model says so, only the same step again, or the same look-up elsewhere, counts."""
        catalog = self.situation.catalog
        with suppress(InputError):
            capability = catalog.select(step.agent, step.input)
            alike = capability.risk == "read" and capability is catalog.select(failed.agent, failed.input)
            return alike or is_same(step, failed)
        return False

    def _result(self, reference: Reference) -> Any:
        results = {each.step.id: each.result for each in self.situation.steps}
        return descend(
            results.get(reference.name),
            reference.path[1:] if reference.path[:1] == ("result",) else (),
            reference,
        )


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
