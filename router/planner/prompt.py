"""What a model is told before it plans. It is the same for every request, so that servers can cache it."""

from dataclasses import dataclass
from typing import Any

from switchboard.common.llm import Message, count_tokens
from switchboard.common.protocol.messages import Schema
from switchboard.router.planner.actions import OWN_VERBS, Verb, compact, listing, shortlist
from switchboard.router.planner.draft import Draft
from switchboard.router.planner.grammar import plan_schema
from switchboard.router.planner.lessons import singles
from switchboard.router.planner.prompts import prompt

_MENU_TOKENS = 24_000


@dataclass
class Briefing:
    verbs: list[Verb]
    phase: str
    request: str  # the user's own words
    task: str  # those with their background, and for a repair the run so far
    voice: str
    has_turns: bool = False  # the model will see the results, and can go on
    is_delegated: bool = False

    @property
    def own_verbs(self) -> list[str]:
        if not self.has_turns:
            return ["reply", "decline", "ask"] if self.phase == "plan" else ["ask"]
        return [name for name in OWN_VERBS if not (self.is_delegated and name in ("delegate", "remember"))]

    def prepare(self, room: int) -> tuple[list[Message], Schema]:
        """The opening messages, in at most `room` tokens, and the reply's schema."""
        own, rules = self.own_verbs, prompt("turns" if self.has_turns else "one_plan")
        fixed = prompt("plan", rules=rules, actions=listing([], own)) + self.voice
        room = min(room - count_tokens(fixed), _MENU_TOKENS)
        verbs = shortlist(self.verbs, self.task, room)
        # An example tells a large model something new only where an action has several inputs.
        several = [verb for verb in verbs if len(verb.schema["properties"]) > 1]
        examples = [f"{request}\n{compact({'steps': steps})}" for request, steps in singles(several)]
        room -= count_tokens(listing(verbs, []))
        shown = []
        for example in examples:
            room -= count_tokens(example) + 2
            if room > 5:
                shown.append(example)
        parts = [
            prompt("plan", rules=rules, actions=listing(verbs, own)),
            *(["Examples:"] if shown else []),
            *shown,
        ]
        schema = plan_schema(
            verbs, own, replaces=self.phase in ("replan", "answer"), has_turns=self.has_turns
        )
        return [{"role": "system", "content": "\n\n".join(parts) + self.voice}], schema

    def take(self, written: Any, draft: Draft) -> None:
        draft.add(written, self.has_turns)
