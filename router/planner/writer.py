"""Has the model add steps to a draft, and asks again while its reply is not a valid plan."""

from collections.abc import Callable

from switchboard.common.errors import InputError, ModelError
from switchboard.common.llm import LLM, Completion, Message, count_tokens, fit_text
from switchboard.common.protocol.messages import Schema
from switchboard.common.text import one_line
from switchboard.router.planner.draft import Draft
from switchboard.router.planner.parse import ProseReader, StepReader, is_plan
from switchboard.router.planner.prompt import Briefing
from switchboard.router.planner.prompts import prompt

_TRIES = 3


class Writer:
    def __init__(self, llm: LLM, draft: Draft) -> None:
        self._llm = llm
        self._draft = draft
        self._correction: list[Message] = []
        self._problem = ""

    async def write(self, briefings: list[Briefing], room: int) -> None:
        """A second briefing takes over when a reply holds no usable step, or for the last try."""
        briefing = briefings[0]
        resumed = f"\n\n{self._continuation()}" if self._draft.kept else ""
        for tries_left in range(_TRIES - 1, -1, -1):
            opening, schema = briefing.prepare(room - count_tokens(briefing.task))
            messages = [*opening, {"role": "user", "content": briefing.task + resumed}]
            if await self._ask_for_plan(briefing, messages, schema):
                return
            if tries_left == 1 or not self._draft.added:
                briefing = briefings[-1]
        raise self._giving_up()

    async def go_on(
        self,
        briefing: Briefing,
        messages: list[Message],
        schema: Schema,
        on_text: Callable[[str], None],
        withdraw: Callable[[], None],
    ) -> Completion | None:
        """Gives the reply if it is prose. So that it can be, no schema holds it until it has gone wrong."""
        if self._draft.kept:
            messages[-1]["content"] += f"\n\n{self._continuation()}"
        steps, prose = self._reader(briefing, may_be_answer=True), ProseReader(on_text)

        def feed(piece: str) -> None:
            prose.feed(piece)
            steps.feed(piece)

        try:
            reply = await self._llm.chat(messages, on_text=feed, phase=briefing.phase)
            if reply.text.strip() and not steps.count and not is_plan(reply.text):
                prose.finish(reply.text)
                return reply
            withdraw()
            self._finish(steps, reply)
            return None
        except InputError as error:
            withdraw()
            self._note(error, steps)
        for _ in range(_TRIES - 1):
            if await self._ask_for_plan(briefing, messages, schema):
                return None
        raise self._giving_up()

    async def _ask_for_plan(self, briefing: Briefing, messages: list[Message], schema: Schema) -> bool:
        reader = self._reader(briefing)
        try:
            reply = await self._llm.chat(
                messages + self._correction, schema=schema, on_text=reader.feed, phase=briefing.phase
            )
            self._finish(reader, reply)
        except InputError as error:
            self._note(error, reader)
            return False
        return True

    def _reader(self, briefing: Briefing, may_be_answer: bool = False) -> StepReader:
        self._draft.begin()
        return StepReader(lambda written: briefing.take(written, self._draft), may_be_answer)

    def _finish(self, reader: StepReader, reply: Completion) -> None:
        self._draft.more = reader.finish(reply)
        is_later_turn = bool(self._draft.situation.turns)
        if is_later_turn and not (self._draft.has_steps or self._draft.written):
            raise InputError('it has no step. If nothing is left to do, answer with "reply".')

    def _note(self, error: InputError, reader: StepReader) -> None:
        self._problem = str(error) if reader.count else f'{error} It wrote: "{one_line(reader.text)}".'
        self._correction = [
            {"role": "assistant", "content": fit_text(reader.text, 120) or "(nothing)"},
            {"role": "user", "content": prompt("again", problem=str(error), next=self._continuation())},
        ]

    def _giving_up(self) -> ModelError:
        return ModelError(
            f"The model wrote no valid plan in {_TRIES} tries: {self._problem} "
            "Reword the request, or choose a stronger model under [llm] in config.toml.",
            retryable=False,
        )

    def _continuation(self) -> str:
        draft = self._draft
        kept = list(enumerate(draft.steps, 1))[draft.first :]
        if not kept:
            return 'Write it again, as {"steps":[...]}.'
        lines = (
            f"{n}. {step.agent or 'ask'} {one_line(step.question or step.input, 100)}" for n, step in kept
        )
        return prompt("continue", steps=fit_text("\n".join(lines), 300), number=len(draft.steps) + 1)
