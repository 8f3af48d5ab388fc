"""`run --step`: the part of a pipeline that one step needs."""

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
    return spec.model_copy(update=changes), [step for step in steps if step.id in needed]


def _needs(step: Step) -> set[str]:
    """A step in a loop may read the last pass of one that it does not wait for."""
    texts = [] if step.literal else [step.input, step.prompt, step.question, step.request]
    found = references([*texts, step.when, step.for_each, step.sources, step.outputs])
    read = {each.name for each, _ in found if each.kind == "step"}
    return {*step.after, *read, *(step.until.repeat if step.until else ())}
