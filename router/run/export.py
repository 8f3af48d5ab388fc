"""A plan as a pipeline file, and as a Mermaid graph."""

from contextlib import suppress
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.protocol.plan import Step
from switchboard.common.text import one_line
from switchboard.common.values.scalars import map_scalars
from switchboard.router.plan.file import RUN_FIELDS, STEP_FIELDS, TEXT_FIELDS, StepFile
from switchboard.router.plan.templates import rename
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState

Fields = dict[str, Any]


def pipeline_source(run: Run) -> str:
    """A file that loads as the run's plan. It has no `schedule`, and allows only what the run's file did."""
    from switchboard.common.config.yaml import dump_yaml

    spec = run.spec
    changes = {
        "name": spec.name or one_line(spec.query, 60),
        "request": spec.query or spec.request,
        "allow": spec.declared.allow if spec.declared else [],
        "answer": _renamed(spec.answer, stand_ins(run)),
    }
    head = spec.model_copy(update=changes).model_dump(exclude_defaults=True)
    document = {name: head[name] for name in RUN_FIELDS if name in head}
    steps = current_steps(run)
    if any(state.step.stage is not None for state in run.plan):
        return dump_yaml(document | {"stages": _stages(run, steps)})
    return dump_yaml(document | {"steps": [_written(step, []) for step in steps]})


def current_steps(run: Run) -> list[Step]:
    """The steps that make up the run now: repairs included, and replaced steps left out."""
    replaced = stand_ins(run)
    steps = []
    for step in (state.step for state in run.plan if _is_kept(run, state)):
        fields = step.model_dump()
        # A stand-in that reads the failure of the step that it replaced does not read itself.
        names = {old: new for old, new in replaced.items() if new != step.id}
        fields |= _renamed(templated(step), names)
        fields["after"] = [
            names.get(name, name)
            for name in step.after
            if name in names or (name in run.steps and _is_kept(run, run.steps[name]))
        ]
        if step.until:
            fields["until"]["repeat"] = [names.get(name, name) for name in step.until.repeat]
        steps.append(Step.model_validate(fields))
    return steps


def _is_kept(run: Run, state: StepState) -> bool:
    """Of a request's earlier turns, only what worked is worth running again."""
    was_left = run.spec.has_turns and not state.clears and state.turn < len(run.conversation.turns) - 1
    return not (state.replaced_by or was_left or state.step.remember)


def templated(step: Step) -> Fields:
    """The fields of a step in which a reference may stand."""
    return step.model_dump(include=set(STEP_FIELDS), exclude=set(TEXT_FIELDS if step.literal else ()))


def stand_ins(run: Run) -> dict[str, str]:
    """For each replaced step, the last in its line of stand-ins."""
    found = {}
    for state in run.plan:
        last = state
        while last.replaced_by:
            last = run.steps[last.replaced_by]
            found[state.step.id] = last.step.id
    return found


def _renamed(value: Any, names: dict[str, str]) -> Any:
    def renamed(scalar: Any) -> Any:
        with suppress(InputError):  # `compose` is free text
            return rename(scalar, names)
        return scalar

    return map_scalars(value, renamed) if names else value


def _written(step: Step, implied: list[str]) -> Fields:
    """`implied` is what the step's place in its stage makes it wait for."""
    fields = step.model_dump(exclude_defaults=True, exclude={"after"}, by_alias=False)
    if not step.agent:
        del fields["agent"]
    joins = not step.agent and step.question is None and step.request is None and step.pipeline is None
    if step.after != implied or joins or step.always:
        fields["after"] = step.after
    if step.until:  # loading adds the steps between the loop's ends again
        fields["until"]["repeat"] = [name for name in step.until.repeat if name in step.after]
    return {StepFile.model_fields[name].alias or name: fields[name] for name in STEP_FIELDS if name in fields}


def _stages(run: Run, steps: list[Step]) -> list[Fields]:
    """A repair joins the stage of the step that it is for, or else the last."""
    stage_of = {state.step.id: state.step.stage for state in run.plan}
    members: dict[str, list[Step]] = {stage: [] for stage in stage_of.values() if stage is not None}
    stage_of |= {new: stage_of[old] for old, new in stand_ins(run).items() if stage_of[old] is not None}
    for step in steps:
        stage = stage_of.get(step.repairs or step.id) if step.stage is None else step.stage
        members[next(reversed(members)) if stage is None else stage].append(step)
    stages: list[Fields] = []
    before: list[str] = []
    for name, own in members.items():
        if not own:  # one stand-in can replace the steps of several stages
            continue
        in_turn = [_written(step, [own[n - 1].id] if n else before) for n, step in enumerate(own)]
        at_once = [_written(step, before) for step in own]
        if sum("after" in step for step in at_once) < sum("after" in step for step in in_turn):
            stages.append({"name": name, "mode": "parallel", "steps": at_once})
        else:
            stages.append({"name": name, "steps": in_turn})
        before = [step.id for step in own]
    return stages


def mermaid(steps: list[Step]) -> str:
    number = {step.id: index for index, step in enumerate(steps)}
    lines = ["flowchart LR"]
    for step in steps:
        label = ": ".join(filter(None, [step.id, step.agent or step.pipeline]))
        safe = "".join(char if char.isalnum() or char in " :_-" else f"#{ord(char)};" for char in label)
        lines.append(f'  n{number[step.id]}["{safe}"]')
    lines += [f"  n{number[name]} --> n{number[step.id]}" for step in steps for name in step.after]
    return "\n".join(lines)
