"""Requests with their plans, put together from the agents' single examples."""

import re
from typing import Any, NamedTuple

from switchboard.router.planner.actions import Verb

Lesson = tuple[str, list[dict[str, Any]]]

_NAME = re.compile(r"\S+\.\S+")  # of a file or a page
# Requests that only imply the fetching, each about a thing of its own so that no name is learnt by heart.
_ABOUT = {
    "brief": "What does {} say about the deadline?",
    "report": "Give me the main points of {} in a short list",
    "letter": "Using {}, write a short reply",
    "agenda": "When is the next meeting? It is in {}",
}
_TASKS = ("shorten it", "list its dates")
_SOURCES = 4


def singles(verbs: list[Verb]) -> list[Lesson]:
    return [(request, [step]) for verb in verbs for request, step in verb.examples]


def task_field(verb: Verb) -> str | None:
    """The input that tells a model what to make of earlier results. Left out, it is the request itself."""
    agent, field = verb.capability.agent, verb.capability.prompt_field
    if agent.aggregate and agent.uses_model and field in verb.schema["required"]:
        return field
    return None


class _Source(NamedTuple):
    """An example that fetches something by its name or address."""

    action: str
    step: dict[str, Any]
    field: str

    @property
    def name(self) -> str:
        return str(self.step[self.field])

    def renamed(self, stem: str) -> "_Source":
        name = re.sub(r"\w+(?=(\.\w+)?$)", stem, self.name, count=1)
        return self._replace(step=self.step | {self.field: name})


def chains(verbs: list[Verb]) -> list[Lesson]:
    """Fetch something, have an agent that sees results work on it, and pass that on."""
    taught = [verb for verb in verbs if verb.examples]
    worker = next((verb for verb in taught if task_field(verb)), None)
    sources = [source for verb in taught if (source := _source(verb))]
    if not worker or not sources:
        return []
    first, work = sources[0], {"do": worker.name}
    lessons: list[Lesson] = [
        (f"{each.action} {each.name} and explain it", [each.step, work]) for each in sources[:_SOURCES]
    ]
    old, new, log = map(first.renamed, ("old", "new", "log"))
    lessons.append((f"Compare {old.name} with {new.name}", [old.step, new.step, work]))
    for stem, request in _ABOUT.items():
        source = first.renamed(stem)
        lessons.append((request.format(source.name), [source.step, work]))
    lessons.append((f"Display {log.name}", [log.step]))

    saving: list[Lesson] = []
    for sink, task in zip(filter(_saves_text, taught), _TASKS, strict=False):
        text, step = sink.capability.prompt_field or "", sink.examples[0][1]
        where = " ".join(str(value) for key, value in step.items() if key not in ("do", text))
        request = f"{first.action} {first.name}, {task} and {sink.capability.action.name} that to {where}"
        saving.append((request, [first.step, work | {str(task_field(worker)): task}, step | {text: "$2"}]))
    return mixed(lessons, saving[::-1])


def mixed(*kinds: list[Lesson]) -> list[Lesson]:
    """Each kind spread evenly, since a small model copies the shape that the last few examples share."""
    placed = [((index + 1) / len(kind), each) for kind in kinds for index, each in enumerate(kind)]
    return [lesson for _, lesson in sorted(placed, key=lambda pair: pair[0])]


def _saves_text(verb: Verb) -> bool:
    capability = verb.capability
    field = capability.fields.get(capability.prompt_field or "", {})
    return capability.risk == "write" and bool(field.get("x-prompt"))


def _source(verb: Verb) -> _Source | None:
    request, step = verb.examples[0]
    inputs = [name for name in step if name != "do"]
    if verb.capability.risk != "read" or len(inputs) != 1:
        return None
    value = str(step[inputs[0]])
    if not _NAME.fullmatch(value) or value not in request:
        return None
    return _Source(verb.capability.action.name.capitalize(), step, inputs[0])
