"""`run --step`: the part of a pipeline that one step needs."""

from graphlib import TopologicalSorter

from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.router.plan.templates import references


def only(name: str, spec: RunSpec, steps: list[Step]) -> tuple[RunSpec, list[Step]]:
    """That step's result is the answer. The file's `goal` is for all of it, and so is not checked."""
    by_id = {step.id: step for step in steps}
    if name not in by_id:
        raise InputError(f"step: the pipeline has no step '{name}'. {did_you_mean(name, by_id)}")
    needed, pending = {name}, [name]
    while pending:
        more = {each for each in _needs(by_id[pending.pop()]) if each in by_id} - needed
        needed |= more
        pending += more
    changes = {"answer": f"{{{{step:{name}.result}}}}", "goal": ""}
    kept = {id: by_id[id] for id in needed} | _cleanups(by_id, needed, name)
    return spec.model_copy(update=changes), [kept[step.id] for step in steps if step.id in kept]


def _cleanups(by_id: dict[str, Step], needed: set[str], last: str) -> dict[str, Step]:
    """Those that follow a step which runs, and read none that does not."""
    following, found = set(needed), dict[str, Step]()
    for id in TopologicalSorter({id: step.after for id, step in by_id.items()}).static_order():
        step = by_id[id]
        if id in needed or following.isdisjoint(step.after):
            continue
        following.add(id)
        if step.always and all(each in needed or each in found for each in _reads(step) - {id}):
            awaited = [each for each in step.after if each != last and (each in needed or each in found)]
            found[id] = step.model_copy(update={"after": [last, *awaited]})
    return found


def _needs(step: Step) -> set[str]:
    """A step in a loop may read the last pass of one that it does not wait for."""
    return {*step.after, *_reads(step)}


def _reads(step: Step) -> set[str]:
    texts = [] if step.literal else [step.input, step.prompt, step.question, step.request, step.params]
    found = references([*texts, step.when, step.for_each, step.sources, step.outputs])
    read = {each.name for each, _ in found if each.kind == "step"}
    return {*read, *(step.until.repeat if step.until else ())}
