"""A tighter briefing for a small model, which follows examples and grammars but not rules."""

import re
from dataclasses import dataclass
from typing import Any

from common.llm import Message, count_tokens
from common.llm.schemas import closed_object, mapped
from common.protocol import Schema
from router.planner.briefing import Briefing, Finished, Lesson
from router.planner.draft import Draft
from router.planner.grammar import bare, step_schema
from router.planner.menu import Verb, compact, listing, shortlist
from router.planner.prompts import prompt

_MENU_TOKENS = 1500  # it reads slowly, and loses its way in more
_LESSON_TOKENS = 1800
_STEPS = 12
_ITEMS = 24
_URL = re.compile(
    r"[a-z]+://[^\s\"'<>`\u3000-\u303f\uff00-\uffef]*[^\s\"'<>`\u3000-\u303f\uff00-\uffef.,;:!?)]"
)
_FILE = re.compile(
    r"[\w./~-]*[\w*]\.[A-Za-z]\w{0,7}(?![A-Za-z0-9])|[\w.~-]*/[\w./-]*\w",
)
_NAME = re.compile(r"[\w./-]*\w")
_QUOTED = re.compile(r"\"([^\"\n]+)\"|(?<!\w)'([^'\n]+)'|`([^`\n]+)`|“([^”\n]+)”")


@dataclass
class GuidedBriefing(Briefing):
    def __post_init__(self) -> None:
        self.seen: list[Any] = []

    def prepare(self, room: int) -> tuple[list[Message], Schema]:
        room -= count_tokens(prompt("guided", actions=listing([], ["reply"])) + self.voice)
        verbs = shortlist(self.verbs, self.task, min(room, _MENU_TOKENS))
        system = prompt("guided", actions=listing(verbs, ["reply"])) + self.voice
        messages: list[Message] = []
        room = min(room - count_tokens(listing(verbs, [])), _LESSON_TOKENS)
        for request, steps in reversed(self.lessons(verbs)):
            reply = compact({"steps": steps})
            if (room := room - count_tokens(request + reply) - 10) > 0:
                messages[:0] = [{"role": "user", "content": request}, {"role": "assistant", "content": reply}]
        return [{"role": "system", "content": system}, *messages], self.schema(verbs)

    def lessons(self, verbs: list[Verb]) -> list[Lesson]:
        singles: list[Lesson] = [(request, [step]) for verb in verbs for request, step in verb.examples]
        chat: list[Lesson] = [("Thanks, that is all.", [{"do": "reply", "text": "You are welcome."}])]
        return [*chat, *singles, *_chains(verbs)] if singles else []

    def schema(self, verbs: list[Verb]) -> Schema:
        steps = [step for verb in verbs if (step := self.step(verb))]
        reply = step_schema("reply", {"text": {"type": "string", "maxLength": 900}}, ["text"])
        shapes = (
            [{"type": "array", "items": {"anyOf": steps}, "minItems": 1, "maxItems": _STEPS}] if steps else []
        )
        shapes.append({"type": "array", "items": reply, "minItems": 1, "maxItems": 1})
        return closed_object({"steps": {"anyOf": shapes}})

    def step(self, verb: Verb) -> Schema | None:
        fields = {}
        for name, field in verb.schema["properties"].items():
            given = self.given(verb, name)
            if given is None:
                fields[name] = _bounded(bare(field), max(200, len(self.task)))
            elif given:
                fields[name] = {"enum": given}
            elif name in verb.schema["required"]:
                return None
        return step_schema(verb.name, fields, verb.schema["required"])

    def given(self, verb: Verb, field: str) -> list[str] | None:
        """The values that the request offers for an input whose examples all copy an address or a name."""
        pairs = [(request, step[field]) for request, step in verb.examples if field in step]
        if not pairs or not all(isinstance(value, str) and value in request for request, value in pairs):
            return None
        if all(_URL.fullmatch(value) for _, value in pairs):
            return list(dict.fromkeys(_URL.findall(self.task)))
        if all(_FILE.fullmatch(value) for _, value in pairs):
            text = _URL.sub(" ", self.task)
            quoted = ["".join(each) for each in _QUOTED.findall(text)]
            return (
                list(dict.fromkeys([*_FILE.findall(text), *(q for q in quoted if _FILE.search(q))])) or None
            )
        return None

    def take(self, written: Any, draft: Draft) -> None:
        """A small model that repeats a step has fallen into a loop."""
        if written in self.seen:
            raise Finished
        last = len(draft.steps)
        mended = {
            name: re.sub(
                r"\$([1-9])(?![0-9])",
                lambda m: m[0] if m[0] in self.task or int(m[1]) <= last else f"${last}",
                value,
            )
            if isinstance(value, str)
            else value
            for name, value in written.items()
        }
        draft.add(mended)
        self.seen.append(written)


def _chains(verbs: list[Verb]) -> list[Lesson]:
    """Longer plans, put together from single examples: fetch, work on the result, and pass it on."""
    taught = [verb for verb in verbs if verb.examples]
    worker = next((verb for verb in taught if verb.capability.agent.aggregate), None)
    firsts = {
        verb.capability.agent.id: verb
        for verb in reversed(taught)
        if verb.capability.risk == "read" and not verb.capability.agent.aggregate
    }
    sources = [verb.examples[0] for verb in reversed(firsts.values())][:3]
    if not worker or not sources:
        return []
    request, step = worker.examples[-1]
    work = request[0].lower() + request[1:]
    chains: list[Lesson] = [
        (f"{text.rstrip('?.')} and {work}", [first, step]) for text, first in reversed(sources)
    ]
    for verb in taught:
        field, sink = verb.capability.prompt_field, verb.examples[0][1]
        if verb.capability.risk == "write" and verb.capability.fields.get(field or "", {}).get("x-prompt"):
            where = " ".join(str(value) for name, value in sink.items() if name not in ("do", field))
            text = f"{sources[0][0].rstrip('?.')}, {work} and {verb.capability.action.name} that to {where}"
            chains.insert(0, (text, [sources[0][1], step, sink | {field: "$2"}]))
            break
    return chains


def _bounded(schema: Any, chars: int) -> Any:
    """No text, list or object can go on for ever."""
    if isinstance(schema, list):
        return [_bounded(each, chars) for each in schema]
    if not isinstance(schema, dict):
        return schema
    limits = {"string": {"maxLength": min(chars, 1000)}, "array": {"maxItems": _ITEMS}}
    closed = {"additionalProperties": False} if "properties" in schema else {}
    return (
        limits.get(str(schema.get("type")), {}) | closed | mapped(schema, lambda each: _bounded(each, chars))
    )
