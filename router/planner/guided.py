"""A tighter briefing for a small model, which follows examples and grammars but not rules."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.llm import Message, count_tokens
from switchboard.common.llm.schemas import closed_object, mapped
from switchboard.common.protocol.messages import Schema
from switchboard.router.planner import wording
from switchboard.router.planner.actions import OWN_VERBS, Verb, compact, listing, shortlist
from switchboard.router.planner.draft import Draft
from switchboard.router.planner.grammar import bare, step_schema
from switchboard.router.planner.lessons import Lesson, chains, nearest, singles
from switchboard.router.planner.prompt import Briefing, Finished
from switchboard.router.planner.prompts import prompt

_MENU_TOKENS = 1500  # it reads slowly, and loses its way in more
_LESSON_TOKENS = 2600
_NEAREST = 3
_NEAREST_TOKENS = 600
_STEPS = 12
_ITEMS = 24
_CHARS = 600
_LONG_TASK = 1000
_CHAT: list[Lesson] = [
    ("Thanks, that is all.", [{"do": "reply", "text": "You are welcome."}]),
    ("What is the number of days in a week?", [{"do": "reply", "text": "Seven."}]),
    ("Bring me a cup of tea", [{"do": "decline", "reason": "No action does that."}]),
]


@dataclass
class GuidedBriefing(Briefing):
    def __post_init__(self) -> None:
        self.full = _by_short_name(self.verbs)
        self.seen: list[Any] = []
        self.named = [*wording.files(self.request), *wording.addresses(self.request)]
        self.chars = _CHARS if len(self.task) < _LONG_TASK else None  # a long request may hold a long value

    def prepare(self, room: int) -> tuple[list[Message], Schema]:
        own = ["reply", "decline"] if self.phase == "plan" else []
        room -= count_tokens(prompt("guided", actions=listing([], own)) + self.voice)
        verbs = [replace(verb, name=name) for name, verb in self.full.items()]
        verbs = shortlist(verbs, self.task, min(room, _MENU_TOKENS))
        room -= count_tokens(listing(verbs, []))
        lessons = [*chains(verbs), *singles(verbs)]
        lessons += _CHAT if lessons and own else []
        # Those most like the request come again at the end, so the rest stays cached.
        turns = _turns(lessons, min(room - _NEAREST_TOKENS, _LESSON_TOKENS))
        turns += _turns(nearest(lessons, verbs, self.task, _NEAREST), min(room, _NEAREST_TOKENS))
        system = prompt("guided", actions=listing(verbs, own)) + self.voice
        return [{"role": "system", "content": system}, *turns], self.schema(verbs, own)

    def schema(self, verbs: list[Verb], own: list[str]) -> Schema:
        steps = [step for verb in verbs if (step := self.step(verb))]
        least, most = int(self.phase == "plan"), _STEPS + len(self.named)
        shapes: list[Schema] = (
            [{"items": {"anyOf": steps}, "minItems": least, "maxItems": most}] if steps else []
        )
        # It would make up what a file or a page says sooner than admit that it has not looked.
        if steps and self.named:
            own = []
        for name in own:
            field = OWN_VERBS[name][0]
            alone = step_schema(name, {field: _bounded({"type": "string"}, _CHARS)}, [field])
            shapes.append({"items": alone, "minItems": 1, "maxItems": 1})
        shapes = shapes or [{"maxItems": 0}]
        return closed_object({"steps": {"anyOf": [{"type": "array"} | shape for shape in shapes]}})

    def step(self, verb: Verb) -> Schema | None:
        fields = {}
        for name, field in verb.schema["properties"].items():
            offered = self.offered(verb, name)
            if offered is None:
                fields[name] = _bounded(bare(field), self.chars)
            elif offered:
                fields[name] = {"enum": offered}
            elif name in verb.schema["required"]:
                return None
        return step_schema(verb.name, fields, verb.schema["required"])

    def offered(self, verb: Verb, name: str) -> list[str] | None:
        """The only values that an input may have, where its examples all copy one from the request."""
        if verb.copies(name) is wording.URL:
            return wording.addresses(self.task)
        if verb.copies(name) is wording.FILE:
            # A name need not look like one, but an address is none.
            elsewhere = self.named and verb.capability.risk == "read"
            return wording.files(self.task) or ([] if elsewhere else None)
        words = verb.capability.agent.aggregate and name == verb.capability.prompt_field
        return wording.tasks(self.request) if words and 0 < len(self.request) < _CHARS else None

    def take(self, written: Any, draft: Draft) -> None:
        """Mends what small models get wrong in known ways. A repeated step is the start of a loop."""
        if not isinstance(written, dict) or not (verb := self.full.get(str(written.get("do")))):
            return draft.add(written)
        if any(isinstance(value, str) and len(value) == self.chars for value in written.values()):
            raise InputError(f"an input was cut off at {self.chars} characters.")
        step = {
            name: self.backwards(value, len(draft.steps))
            for name, value in written.items()
            if not self.is_padding(verb, name, value)
        } | {"do": verb.name}
        numbers = [value for value in step.values() if not isinstance(value, str)]
        invented = numbers and not wording.mentions(self.task, numbers)
        if step in self.seen or (invented and any(each["do"] == verb.name for each in self.seen)):
            raise Finished
        if self.phase == "plan" and not draft.steps and (name := self.made_up(verb, step)):
            # It takes the nearest action sooner than none, and then has to invent the inputs.
            reason = (
                f"The nearest action, {verb.name}, needs '{name}', which the request does not give in digits."
            )
            draft.add({"do": "decline", "reason": reason})
            raise Finished
        draft.add(step)
        self.seen.append(step)

    def made_up(self, verb: Verb, step: dict[str, Any]) -> str | None:
        """A required number that is nowhere in the request."""
        numbers = (name for name in verb.schema["required"] if isinstance(step.get(name), int | float))
        return next((name for name in numbers if not wording.mentions(self.task, step[name])), None)

    def is_padding(self, verb: Verb, name: str, value: Any) -> bool:
        """Whether an optional input was filled in only because it is there."""
        if (
            name in verb.schema["required"]
            or wording.mentions(self.task, value)
            or str(value).startswith("$")
        ):
            return False
        shown = [step[name] for _, step in verb.examples if name in step]
        return not shown or value in shown

    def backwards(self, value: Any, last: int) -> Any:
        """A reference to a step that is not there yet means the last one that is."""

        def mended(match: re.Match[str]) -> str:
            return f"${last}" if 0 < last < int(match[1]) and match[0] not in self.task else match[0]

        return re.sub(r"\$([1-9][0-9]?)(?![.,]?[0-9])", mended, value) if isinstance(value, str) else value


def _turns(lessons: list[Lesson], tokens: int) -> list[Message]:
    """As many of the last lessons as fit."""
    turns: list[Message] = []
    for request, steps in reversed(lessons):
        reply = compact({"steps": steps})
        if (tokens := tokens - count_tokens(request + reply) - 10) > 0:
            turns[:0] = [{"role": "user", "content": request}, {"role": "assistant", "content": reply}]
    return turns


def _by_short_name(verbs: list[Verb]) -> dict[str, Verb]:
    """An action's own name is often the request's word for it, which makes it easier to choose."""
    named = {verb.name: verb for verb in verbs}
    actions = Counter(verb.op for verb in verbs)
    for verb in sorted(verbs, key=lambda verb: verb.op is None):
        action = verb.capability.action
        telling = (
            actions[verb.op] == 1 if verb.op else action.description.lower().startswith(f"{action.name} ")
        )
        if telling and action.name not in (*named, *OWN_VERBS):
            named[action.name] = named.pop(verb.name)
    short = {verb.name: name for name, verb in named.items()}
    return {short[verb.name]: verb for verb in verbs}


def _bounded(schema: Any, chars: int | None) -> Any:
    """No text, list or object can go on for ever."""
    if isinstance(schema, list):
        return [_bounded(each, chars) for each in schema]
    if not isinstance(schema, dict):
        return schema
    limits: Schema = {"string": {"maxLength": chars} if chars else {}, "array": {"maxItems": _ITEMS}}
    closed = {"additionalProperties": False} if "properties" in schema else {}
    return (
        dict(limits.get(str(schema.get("type")), {}))
        | closed
        | mapped(schema, lambda each: _bounded(each, chars))
    )
