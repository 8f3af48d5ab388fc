"""A simpler briefing for a small model, which follows examples and grammars but not rules.

Nothing here judges a step by the request's wording: whatever valid step the model writes is run as written.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.llm import Message, count_tokens
from switchboard.common.llm.schemas import closed_object, mapped
from switchboard.common.protocol.messages import Schema
from switchboard.router.planner.actions import OWN_VERBS, Verb, compact, listing, shortlist
from switchboard.router.planner.draft import Draft
from switchboard.router.planner.grammar import bare, step_schema
from switchboard.router.planner.lessons import PREVIOUS, Lesson, course, task_field
from switchboard.router.planner.prompt import Briefing
from switchboard.router.planner.prompts import prompt

_MENU_TOKENS = 1500  # it reads slowly, and loses its way in more
_LESSON_TOKENS = 2600
_STEPS = 12
_CHARS_PER_STEP = 8
_ITEMS = 24
_CHARS = 600
_LONG_TASK = 1000
_CHAT: list[Lesson] = [
    ("Bring me a cup of tea", [{"do": "decline", "reason": "No action does that."}]),
    ("How many days has a week?", [{"do": "reply", "text": "Seven."}]),
]


@dataclass
class GuidedBriefing(Briefing):
    def __post_init__(self) -> None:
        self.full = _by_short_name(self.verbs)
        # The bounds stop a model that loops. They grow with the request, so that all it spells out fits.
        self.most_steps = min(_STEPS + len(self.request) // _CHARS_PER_STEP, limits.PLAN_STEPS)
        self.bounds: dict[str, Schema] = {}
        if len(self.task) < _LONG_TASK:
            self.bounds["string"] = {"maxLength": _CHARS + len(self.task)}
            self.bounds["array"] = {"maxItems": _ITEMS + len(self.request) // 2}

    def prepare(self, room: int) -> tuple[list[Message], Schema]:
        """The messages start the same for every request while all actions fit, and so are read only once."""
        own = ["reply", "decline"] if self.phase == "plan" else []
        room -= count_tokens(prompt("guided", actions=listing([], own)) + self.voice)
        verbs = [replace(verb, name=name) for name, verb in self.full.items()]
        verbs = shortlist(verbs, self.task, min(room, _MENU_TOKENS))
        room -= count_tokens(listing(verbs, []))
        lessons = course(verbs, _CHAT if own else [], self.request)
        system = prompt("guided", actions=listing(verbs, own)) + self.voice
        turns = _turns(lessons, min(room, _LESSON_TOKENS))
        return [{"role": "system", "content": system}, *turns], self.schema(verbs, own)

    def schema(self, verbs: list[Verb], own: list[str]) -> Schema:
        shapes: list[Schema] = []
        if verbs:
            steps = {"anyOf": [self.step(verb) for verb in verbs]}
            least = int(self.phase == "plan")
            one_too_many = self.most_steps + 1  # which `take` refuses; a grammar would end the plan unseen
            shapes.append({"items": steps, "minItems": least, "maxItems": one_too_many})
        for name in own:
            field = OWN_VERBS[name][0]
            alone = step_schema(name, {field: self.bounded({"type": "string"})}, [field])
            shapes.append({"items": alone, "minItems": 1, "maxItems": 1})
        shapes = shapes or [{"maxItems": 0}]
        return closed_object({"steps": {"anyOf": [{"type": "array"} | shape for shape in shapes]}})

    def step(self, verb: Verb) -> Schema:
        fields = {name: self.bounded(bare(field)) for name, field in verb.schema["properties"].items()}
        required = [name for name in verb.schema["required"] if name != task_field(verb)]
        return step_schema(verb.name, fields, required)

    def bounded(self, schema: Any) -> Any:
        """No text or list can go on for ever."""
        if isinstance(schema, list):
            return [self.bounded(each) for each in schema]
        if not isinstance(schema, dict):
            return schema
        closed = {"additionalProperties": False} if "properties" in schema else {}
        return self.bounds.get(str(schema.get("type")), {}) | closed | mapped(schema, self.bounded)

    def take(self, written: Any, draft: Draft) -> None:
        """A plan that reaches a bound is refused, never shortened."""
        if not isinstance(written, dict) or not (verb := self.full.get(str(written.get("do")))):
            return draft.add(written)
        if len(draft.added) >= self.most_steps:
            raise InputError(f"it has over {self.most_steps} steps.")
        chars = self.bounds.get("string", {}).get("maxLength")
        if any(isinstance(value, str) and len(value) == chars for value in written.values()):
            raise InputError(f"an input was cut off at {chars} characters.")
        step = written | {"do": verb.name}
        for name in [name for name, value in step.items() if value == PREVIOUS]:
            if not draft.steps:
                raise InputError(f"step 1 uses {PREVIOUS}, and no step comes before it.")
            step[name] = f"${len(draft.steps)}"
        if field := task_field(verb):
            step.setdefault(field, self.request)
        draft.add(step)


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
