"""A plan as a pipeline file, and as a Mermaid graph."""

from typing import Any

from common.text import one_line
from router.plan import Step
from router.state import Run
from router.templates import rename

_FIELDS = {"id", "agent", "input", "prompt", "after", "timeout", "retries", "approve", "continue_on_failure"}
_FIELDS |= {"for_each", "max_parallel", "when", "until", "question", "compose", "literal"}


def pipeline_source(run: Run) -> str:
    """The steps that make up the run now: repairs included, and replaced steps left out."""
    import yaml

    replaced = {state.step.id: state.replaced_by for state in run.plan if state.replaced_by}
    steps: list[dict[str, Any]] = []
    for state in (state for state in run.plan if not state.replaced_by):
        fields = state.step.model_dump(include=_FIELDS, exclude_defaults=True)
        if after := [name for name in fields.pop("after", ()) if name in run.steps]:
            fields["after"] = after
        if not fields["agent"]:
            del fields["agent"]
        steps.append(fields if state.step.literal else rename(fields, replaced))
    spec = run.spec
    head = {"name": spec.name or one_line(spec.query, 60), "request": spec.query or spec.request}
    head |= {"goal": spec.goal, "answer": rename(spec.answer, replaced)}
    document: dict[str, Any] = {name: value for name, value in head.items() if value}
    if spec.params:
        document["params"] = spec.params

    class Dumper(yaml.SafeDumper):
        def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> Any:
            return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 100}
    return str(yaml.dump(document | {"steps": steps}, Dumper=Dumper, **options))


def mermaid(steps: list[Step]) -> str:
    number = {step.id: index for index, step in enumerate(steps)}
    lines = ["flowchart LR"]
    for step in steps:
        label = f"{step.id}: {step.agent}" if step.agent else step.id
        safe = "".join(char if char.isalnum() or char in " :_-" else f"#{ord(char)};" for char in label)
        lines.append(f'  n{number[step.id]}["{safe}"]')
    lines += [f"  n{number[name]} --> n{number[step.id]}" for step in steps for name in step.after]
    return "\n".join(lines)
