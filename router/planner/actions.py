"""The actions that a model may choose from, as it reads them."""

import json
import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from switchboard.common.llm import count_tokens
from switchboard.common.llm.schemas import inlined
from switchboard.common.protocol.messages import Schema
from switchboard.common.text import one_line
from switchboard.common.values.references import for_model
from switchboard.router.plan.catalog import Capability, Catalog

# The planner's own verbs, each with its one field and its meaning.
OWN_VERBS = {
    "reply": ("text", "Answer directly, as the only step, when no action is needed."),
    "decline": ("reason", "Give up, as the only step, when no listed action can do what is asked."),
    "ask": ("question", "Ask the user for something essential that the request leaves open."),
    "finish": (
        "text",
        "Last, after changes and their check: the final answer if every step succeeds. It saves a turn.",
    ),
    "delegate": (
        "request",
        "Hand a part that takes several turns to a helper with the same actions. Its answer is the result. "
        'It knows only what you tell it. It takes "schema".',
    ),
    "remember": ("text", "Keep a preference for later requests, when the user asks you to."),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[^\W\d_a-zA-Z\u2e80-\ud7ff]+|[\u2e80-\ud7ff]")
_STEM = 5

_ABOUT_CHARS = 1024  # as long as a skill's description may be


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


@dataclass
class Verb:
    """One action, under the name that a step's `do` gives it."""

    name: str
    capability: Capability
    op: str | None  # what selects it within its agent

    @cached_property
    def schema(self) -> Schema:
        """Its inputs as an object. Those that cannot stand beside `do` go under `input`."""
        whole: Schema = for_model(inlined(self.capability.action.inputs))
        if self.nested:
            return {"properties": {"input": whole}, "required": ["input"]}
        fields = {name: f if isinstance(f, dict) else {} for name, f in whole.get("properties", {}).items()}
        hidden = {
            name for name, field in fields.items() if field.get("x-advanced") or (self.op and name == "op")
        }
        fields = {name: field for name, field in fields.items() if name not in hidden}
        required = [name for name in whole.get("required", []) if name in fields]
        return {"properties": {name: fields[name] for name in required} | fields, "required": required}

    @cached_property
    def nested(self) -> bool:
        inputs, fields = self.capability.action.inputs, self.capability.fields
        return "do" in fields or (
            "properties" not in inputs and inputs.get("additionalProperties") is not False
        )

    @cached_property
    def entry(self) -> str:
        """Its lines in the prompt."""
        action, agent = self.capability.action, self.capability.agent
        about = one_line(action.description or agent.description, _ABOUT_CHARS)
        if self.op is None and action.description and agent.description not in ("", action.description):
            about = f"{about} {one_line(agent.description, 200)}"
        notes = (
            f"\n  {name}: {one_line(field['description'], 200)}"
            for name, field in self.schema["properties"].items()
            if field.get("description")
        )
        alias = f' Also called "{agent.alias}".' if agent.alias else ""
        mark = " [sees results]" if agent.aggregate else ""
        return f"{self.name}({_fields(self.schema)}){mark}: {about}{alias}{''.join(notes)}"

    @cached_property
    def examples(self) -> list[tuple[str, dict[str, Any]]]:
        """Requests, each with the step that serves it."""
        return [(example.request, self.written(example.input)) for example in self.capability.action.examples]

    def written(self, input: Any) -> dict[str, Any]:
        """An input as the step that a model would write."""
        if self.nested or not isinstance(input, dict):
            return {"do": self.name, "input": input}
        return {"do": self.name} | {key: value for key, value in input.items() if key != "op" or not self.op}


def verbs_of(catalog: Catalog) -> list[Verb]:
    """In a fixed order, whichever agent registered first, so that servers can cache the prompt."""
    offered = sorted(catalog.offered(), key=lambda capability: capability.agent.id)
    counts = Counter(capability.agent.id for capability in offered)
    verbs = []
    for capability in offered:
        agent, action = capability.agent.id, capability.action.name
        name = agent if counts[agent] == 1 and agent not in OWN_VERBS else f"{agent}.{action}"
        verbs.append(Verb(name, capability, action if counts[agent] > 1 else None))
    return verbs


def shortlist(verbs: list[Verb], request: str, tokens: int) -> list[Verb]:
    """All the verbs if they fit, and otherwise those whose words are nearest to the request's."""
    sizes = {verb.name: count_tokens(verb.entry) + 1 for verb in verbs}
    if sum(sizes.values()) <= tokens:
        return verbs
    known = {verb.name: words(f"{verb.entry} {[text for text, _ in verb.examples]}") for verb in verbs}
    spread = Counter(word for each in known.values() for word in each)
    siblings = Counter(verb.capability.agent.id for verb in verbs)
    # Each word of the request is worth less once a chosen verb has it, so every part of it is served.
    worth = {word: math.log(1 + len(verbs) / spread[word]) for word in words(request) if word in spread}
    # What works on results fits any request, whatever its words.
    general = next((verb for verb in verbs if verb.capability.agent.aggregate), None)

    def merit(verb: Verb) -> tuple[bool, float, int]:
        score = sum(worth.get(word, 0) for word in known[verb.name]) / (8 + len(known[verb.name])) ** 0.5
        return verb is general, score, -siblings[verb.capability.agent.id]

    chosen: set[str] = set()
    while fitting := [verb for verb in verbs if verb.name not in chosen and sizes[verb.name] <= tokens]:
        best = max(fitting, key=merit).name
        chosen.add(best)
        tokens -= sizes[best]
        worth |= {word: worth[word] * 0.7 for word in known[best] & worth.keys()}
    return [verb for verb in verbs if verb.name in chosen]


def listing(verbs: list[Verb], own: list[str]) -> str:
    lines = [f"{name}({OWN_VERBS[name][0]}): {OWN_VERBS[name][1]}" for name in own]
    return "\n".join([*(verb.entry for verb in verbs), *lines])


def words(text: str) -> set[str]:
    return {word.lower().removesuffix("s")[:_STEM] for word in _WORD.findall(text)}


def _fields(schema: Schema) -> str:
    fields = []
    for name, field in schema.get("properties", {}).items():
        kind = _kind(field)
        optional = "" if name in schema.get("required", []) else "?"
        fields.append(f"{name}{optional}" if kind == "string" else f"{name}{optional}: {kind}")
    return ", ".join(fields)


def _kind(field: Any) -> str:
    if not isinstance(field, dict):
        return "any"
    if values := field.get("enum") or ("const" in field and [field["const"]]):
        return "|".join(map(compact, values))
    if options := field.get("anyOf") or field.get("oneOf"):
        return "|".join(kind for kind in map(_kind, options) if kind != "null")
    if "items" in field:
        return f"[{_kind(field['items'])}]"
    if "properties" in field:
        return f"{{{_fields(field)}}}"
    kind = field.get("type", "any")
    return "|".join(kind) if isinstance(kind, list) else str(kind)
