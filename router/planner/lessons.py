"""Requests with their plans, put together from the agents' single examples."""

import re
from collections import Counter
from typing import Any, NamedTuple

from switchboard.router.planner import wording
from switchboard.router.planner.actions import Verb, words

Lesson = tuple[str, list[dict[str, Any]]]

_SOURCES = 4


def singles(verbs: list[Verb]) -> list[Lesson]:
    return [(request, [step]) for verb in verbs for request, step in verb.examples]


class _Source(NamedTuple):
    """An example that fetches something by its name or address."""

    action: str
    thing: str  # as the example's request calls it, such as "the page https://example.com"
    step: dict[str, Any]
    field: str


def chains(verbs: list[Verb]) -> list[Lesson]:
    """Fetch something, have an agent that sees results work on it, and pass that on."""
    taught = [verb for verb in verbs if verb.examples]
    worker = next((verb for verb in taught if verb.capability.agent.aggregate), None)
    sources = [source for verb in taught if (source := _source(verb))][:_SOURCES]
    if not worker or not sources or not (field := worker.capability.prompt_field):
        return []
    task, example = worker.examples[-1]
    later = task[:1].lower() + task[1:]
    then = example | {field: later}
    lessons: list[Lesson] = [(f"{s.action} {s.thing} and {later}", [s.step, then]) for s in sources]

    # The same, where the request only implies the fetching. Another example lends a second name.
    first = sources[0]
    names = [
        step[first.field]
        for verb in taught
        if verb.copies(first.field)
        for _, step in verb.examples
        if first.field in step
    ]
    things = [(source.thing, [source.step]) for source in sources]
    if names[-1] != first.step[first.field]:
        things.append((f"{first.thing} and {names[-1]}", [first.step, first.step | {first.field: names[-1]}]))
    before, it, after = f"{task} ".partition(" it ")
    for thing, steps in things if it else []:
        request = f"{before} {thing} {after}".strip()
        lessons.append((request, [*steps, example | {field: request}]))

    for verb in taught:
        text, sink = verb.capability.prompt_field or "", verb.examples[0][1]
        if verb.capability.risk == "write" and verb.capability.fields.get(text, {}).get("x-prompt"):
            where = " ".join(str(value) for key, value in sink.items() if key not in ("do", text))
            request = (
                f"{first.action} {first.thing}, {later} and {verb.capability.action.name} that to {where}"
            )
            lessons.append((request, [first.step, then, sink | {text: "$2"}]))
    return lessons


def _source(verb: Verb) -> _Source | None:
    request, step = verb.examples[0]
    field = next(iter(verb.schema["properties"]), "")
    if verb.capability.risk != "read" or field not in step or not verb.copies(field):
        return None
    thing = re.findall(rf"(?:\bthe \w+ )?{re.escape(step[field])}", request)[0]
    return _Source(verb.capability.action.name.capitalize(), thing, step, field)


def nearest(lessons: list[Lesson], verbs: list[Verb], request: str, count: int) -> list[Lesson]:
    """The lessons most like a request in words and in shape, the nearest last."""
    about = {verb.name: words(verb.entry) for verb in verbs}
    wanted = _features(request)
    spread = Counter(feature for text, _ in lessons for feature in _features(text))
    spread.update(word for each in about.values() for word in each)

    def weight(features: set[str]) -> float:
        return float(sum(spread[feature] ** -0.5 for feature in features if feature in spread))

    def likeness(lesson: Lesson) -> float:
        own = _features(lesson[0])
        meant = set().union(*(about.get(step["do"], ()) for step in lesson[1]))
        return (weight(wanted & own) + weight(wanted & meant) / len(lesson[1])) / (weight(wanted | own) + 2)

    return sorted(lessons, key=likeness)[-count:]


def _features(text: str) -> set[str]:
    files, addresses = wording.files(text), wording.addresses(text)
    shape = {f"{len(files)} files", f"{len(addresses)} addresses", f"{len(wording.clauses(text))} clauses"}
    return words(wording.FILE.sub(" ", wording.URL.sub(" ", text))) | shape
