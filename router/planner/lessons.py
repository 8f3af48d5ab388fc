"""Requests with their plans, put together from the agents' single examples."""

from collections import Counter
from typing import Any

from router.planner import wording
from router.planner.menu import Verb, words

Lesson = tuple[str, list[dict[str, Any]]]

_SOURCES = 4


def singles(verbs: list[Verb]) -> list[Lesson]:
    return [(request, [step]) for verb in verbs for request, step in verb.examples]


def chains(verbs: list[Verb]) -> list[Lesson]:
    """Fetch something, have an agent that sees results work on it, and pass that on."""
    taught = [verb for verb in verbs if verb.examples]
    worker = next((verb for verb in taught if verb.capability.agent.aggregate), None)
    sources = [
        (*verb.examples[0], name)
        for verb in taught
        for name in list(verb.schema["properties"])[:1]
        if verb.capability.risk == "read" and verb.copies(name) and name in verb.examples[0][1]
    ][:_SOURCES]
    if not worker or not sources or not (field := worker.capability.prompt_field):
        return []

    def work(task: str) -> dict[str, Any]:
        return worker.examples[-1][1] | {field: task}

    task = worker.examples[-1][0]
    later = task[0].lower() + task[1:]
    lessons = [(f"{request.rstrip('?.')} and {later}", [step, work(later)]) for request, step, _ in sources]
    request, step, name = sources[0]
    # Other actions' examples lend a second value for the same input.
    others = [each[name] for verb in taught if verb.copies(name) for _, each in verb.examples if name in each]
    inputs = [(first, key, [first[key]]) for _, first, key in sources]
    inputs += [(step, name, [step[name], other]) for other in others[-1:] if other != step[name]]
    before, it, after = f"{task} ".partition(" it ")
    for first, key, values in inputs if it else []:
        text = f"{before} {' and '.join(values)} {after}".strip()
        lessons.append((text, [*(first | {key: value} for value in values), work(text)]))
    for verb in taught:
        text, sink = verb.capability.prompt_field or "", verb.examples[0][1]
        if verb.capability.risk == "write" and verb.capability.fields.get(text, {}).get("x-prompt"):
            where = " ".join(str(value) for key, value in sink.items() if key not in ("do", text))
            onward = f"{verb.capability.action.name} that to {where}"
            lessons.append(
                (f"{request.rstrip('?.')}, {later} and {onward}", [step, work(later), sink | {text: "$2"}])
            )
    return lessons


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
