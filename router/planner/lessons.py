"""Requests with their plans, put together from the agents' single examples."""

import re
from typing import Any, NamedTuple

from switchboard.router.planner.actions import Verb

Lesson = tuple[str, list[dict[str, Any]]]

PREVIOUS = "$previous"  # the result of the step before, since a small model miscounts steps

_NAME = re.compile(r"\S+\.\S+")  # of a file or a page
# Requests that only imply the fetching, each about a thing of its own so that no name is learnt by heart.
# Their plans only fetch, since the next turn answers from what came.
_ABOUT = {
    "brief": "What does {} say about the deadline?",
    "letter": "Using {}, write a short reply",
    "report": "Summarize {} as a short list",
    "draft": "Rewrite {} in a friendlier tone",
    "offer": "What is the price in {}?",
    "agenda": "When is the next meeting? It is in {}",
}
_TASKS = ("shorten it", "list its dates")
_SOURCES = 4
_ADDRESS = "://"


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
    kind: str  # as the example's request calls it, such as "the page "
    step: dict[str, Any]
    field: str

    @property
    def name(self) -> str:
        return str(self.step[self.field])

    def renamed(self, stem: str) -> "_Source":
        name = re.sub(r"\w+(?=(\.\w+)?$)", stem, self.name, count=1)
        return self._replace(step=self.step | {self.field: name})

    def asked_about(self, question: str) -> Lesson:
        return question.format(self.name), [self.step]

    def explained(self, work: dict[str, Any]) -> Lesson:
        return f"{self.action} {self.kind}{self.name} and explain it", [self.step, work]


def course(verbs: list[Verb], chat: list[Lesson], request: str) -> list[Lesson]:
    """A small model copies the last examples most, so those look at a thing before they speak of it.

    Without them it makes up what a file says. A request with an address adds only to their end.
    """
    taught = [verb for verb in verbs if verb.examples]
    if not taught:
        return []
    lessons = [*chat, *(_single(verb, *example) for verb in taught for example in verb.examples)]
    worker = next((verb for verb in taught if task_field(verb)), None)
    sources = [source for verb in taught if (source := _source(verb))]
    if not worker or not sources:
        return lessons
    first, work = sources[0], {"do": worker.name}
    old, new = first.renamed("old"), first.renamed("new")
    lessons.append((f"Compare {old.name} with {new.name}", [old.step, new.step, work]))
    saving = [
        _passed_on(first, work | {str(task_field(worker)): task}, task, sink)
        for sink, task in zip(filter(_saves_text, taught), _TASKS, strict=False)
    ]
    about = [first.renamed(stem).asked_about(question) for stem, question in _ABOUT.items()]
    explaining = [source.explained(work) for source in sources[:_SOURCES]]
    lessons += [*explaining, *saving[1:], *about[:2], *saving[:1], *about[2:]]
    if _ADDRESS in request:  # these come again, last, or the model takes an address for a file
        lessons += [(text, steps) for text, steps in explaining if _ADDRESS in text]
    return lessons


def _single(verb: Verb, request: str, step: dict[str, Any]) -> Lesson:
    implied = (task_field(verb), request)
    return request, [{name: value for name, value in step.items() if (name, value) != implied}]


def _passed_on(source: _Source, work: dict[str, Any], task: str, sink: Verb) -> Lesson:
    text, step = sink.capability.prompt_field or "", sink.examples[0][1]
    where = " ".join(str(value) for key, value in step.items() if key not in ("do", text))
    request = f"{source.action} {source.name}, {task} and {sink.capability.action.name} that to {where}"
    return request, [source.step, work, step | {text: PREVIOUS}]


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
    kind = re.search(rf"\bthe \w+ (?={re.escape(value)})", request)
    return _Source(verb.capability.action.name.capitalize(), kind[0] if kind else "", step, inputs[0])
