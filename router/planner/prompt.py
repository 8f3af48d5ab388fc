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


class Finished(Exception):
    """The plan is whole, whatever else the model would write."""


@dataclass
class Briefing:
    verbs: list[Verb]
    phase: str
    request: str  # the user's own words
    task: str  # those with their background, and for a repair the run so far
    voice: str

    def prepare(self, room: int) -> tuple[list[Message], Schema]:
        """The opening messages, in at most `room` tokens, and the reply's schema."""
        own = list(OWN_VERBS) if self.phase == "plan" else ["ask"]
        room = min(room - count_tokens(prompt("plan", actions=listing([], own)) + self.voice), _MENU_TOKENS)
        verbs = shortlist(self.verbs, self.task, room)
        # An example tells a large model something new only where an action has several inputs.
        several = [verb for verb in verbs if len(verb.schema["properties"]) > 1]
        examples = [f"{request}\n{compact({'steps': steps})}" for request, steps in singles(several)]
        room -= count_tokens(listing(verbs, []))
        examples = [each for each in examples if (room := room - count_tokens(each) - 2) > 5]
        parts = [prompt("plan", actions=listing(verbs, own)), *(["Examples:"] if examples else []), *examples]
        system = "\n\n".join(parts) + self.voice
        return [{"role": "system", "content": system}], plan_schema(verbs, own, self.phase == "replan")

    def take(self, written: Any, draft: Draft) -> None:
        draft.add(written)
