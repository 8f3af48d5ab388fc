"""Turns a pipeline into checked steps. A mistake is refused here, with its place, before anything runs."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from switchboard.common import limits
from switchboard.common.config.cron import today
from switchboard.common.config.triggers import EVENT, On, Webhook
from switchboard.common.errors import InputError, Place, did_you_mean, dotted, invalid
from switchboard.common.paths import project_dir
from switchboard.common.protocol.commands import PipelineBody
from switchboard.common.protocol.messages import RISKS, Author
from switchboard.common.protocol.plan import Declared, RunSpec, Step, SubPipeline, Until
from switchboard.common.values import scalars
from switchboard.common.values.validation import check_result_schema
from switchboard.router.plan import conditions, file_order, near_misses, params, spelling
from switchboard.router.plan.catalog import Catalog
from switchboard.router.plan.file import (
    RUN_FIELDS,
    SHORTHANDS,
    STEP_FIELDS,
    TEXT_FIELDS,
    Loop,
    PipelineFile,
    Stage,
    StepFile,
)
from switchboard.router.plan.nested_files import NestedFiles
from switchboard.router.plan.ordering import Ordering
from switchboard.router.plan.templates import may_refer, references

_ID = re.compile(r"[\w-]{1,100}")
# References count in every other field, so that a new one cannot be forgotten here.
_TEMPLATED = frozenset(STEP_FIELDS) - {
    "id",
    "agent",
    "after",
    "until",
    "compose",
    "result_schema",
    "pipeline",
}
_COPIED = frozenset(STEP_FIELDS) - {"until", "after", "input"}
_STAGE_EDGES = 10_000  # above this, two stages meet in one joining step
_NOT_FOR_CALLERS = frozenset({"input", "prompt", "compose", "model", "timeout", *SHORTHANDS})
_BUDGETS = ("max_tokens", "max_cost", "max_seconds")


def load(
    body: PipelineBody,
    catalog: Catalog,
    author: Author,
    earlier: RunSpec | None = None,
    workspace: Path | str = "",
) -> tuple[RunSpec, list[Step]]:
    """`earlier` is the run that this pipeline retries."""
    origin = to_json([author, str(workspace), body.file, body.params, body.source, body.pipeline])
    if earlier is None and (kept := catalog.plans.get(origin)):
        return kept
    workspace = Path(workspace) if workspace else project_dir()
    loader = _Loader(body, catalog, author, NestedFiles(workspace, author, body.versions))
    if body.source is None:
        plan = loader.load(body.pipeline, earlier)
    elif body.pipeline is not None:
        raise InputError("Give `pipeline` or `source`, not both.")
    else:
        with _document(body.source, body.file or "pipeline") as data:
            plan = loader.load(data, earlier)
    if earlier is None and loader.is_self_contained:
        catalog.plans.keep(origin, plan)
    return plan


@contextmanager
def _document(source: str, name: str) -> Iterator[Any]:
    """A file's data. An error that is raised inside gets the file's name and line."""
    from switchboard.common.config.yaml import parse_yaml

    document = parse_yaml(source.removeprefix("\ufeff"), name, spelled=True)
    with document.located():
        yield document.data


def allowed(name: str, catalog: Catalog, place: Place = ()) -> str:
    """The risk or the agent that an `allow` names."""
    known = [*RISKS, *catalog.agents]
    for each in known:
        if each.casefold() == name.strip().casefold():
            return each
    raise InputError(f"allow: '{name}' is no risk and no agent. {did_you_mean(name, known)}", place)


class _Loader:
    def __init__(
        self,
        body: PipelineBody,
        catalog: Catalog,
        author: Author,
        nested: NestedFiles,
        outer: "_Loader | None" = None,
    ) -> None:
        self.body = body
        self.catalog = catalog
        self.author = author
        self.nested = nested
        self.outermost: _Loader = outer.outermost if outer else self
        self.steps: dict[str, Step] = {}
        self.places: dict[str, Place] = {}
        self.written: dict[str, StepFile] = {}

    @property
    def is_self_contained(self) -> bool:
        """False if loading has read other files, a webhook's secret or the date."""
        return not (self.nested.loaded or self.file.on or self.file.schedule)

    def load(self, data: Any, earlier: RunSpec | None) -> tuple[RunSpec, list[Step]]:
        file = self.file = _parse(data)
        if file.on:
            self.expect_events(file.on)
        chosen = params.chosen(file.params, self.body.params, earlier)
        answer = self.load_steps(chosen)
        if file.allow and self.author == "model":
            raise InputError("allow: only a person can allow risks.", ("allow",))
        for index, name in enumerate(file.allow):
            allowed(name, self.catalog, ("allow", index))
        replaced = {name: scalars.meant(file.params[name]) for name in chosen}
        fields = {name: getattr(file, name) for name in RUN_FIELDS}
        fields |= {"mode": file.mode or "pipeline", "params": self.params, "answer": answer}
        fields["pipelines"] = {name: each.pipeline for name, each in self.nested.loaded.items()}
        if file.schedule and file.schedule.timezone:
            fields["date"] = today(file.schedule.timezone)
        declared = Declared(params=replaced, allow=file.allow)
        spec = RunSpec(**fields, file=self.body.file, author=self.author, declared=declared)
        return spec, list(self.steps.values())

    def load_nested(self, source: str, name: str, folder: Path) -> SubPipeline:
        """For a file that one of this file's steps runs."""
        body = PipelineBody(source=source, file=name, folder=str(folder))
        loader = _Loader(body, self.catalog, self.author, self.nested, self)
        with _document(source, name) as data:
            file = loader.file = _parse(data)
            if file.on:
                loader.expect_events(file.on)
            for budget in _BUDGETS:
                if getattr(file, budget) and not getattr(self.outermost.file, budget):
                    problem = (
                        f"{budget}: a budget holds for a whole run, so the outermost file must set one too."
                    )
                    raise InputError(problem, (budget,))
            answer = loader.load_steps({})
        steps = list(loader.steps.values())
        return SubPipeline(steps=steps, params=loader.params, answer=answer, request=file.request)

    def load_steps(self, chosen: dict[str, Any]) -> str:
        """Returns the answer's template."""
        file = self.file
        for index, step in enumerate(file.steps):
            self.add(step, ("steps", index), [], None)
        self.add_stages()
        self.params = file.params | chosen
        if self.body.source is not None or chosen:  # JSON has no unquoted words
            self.params = spelling.settle(list(self.steps.values()), self.params, self.catalog)
        if self.nested.loaded:
            self.nested.size_of(list(self.steps.values()))
        self.link()
        work = (name for name in reversed(self.steps) if not self.steps[name].always)
        last = next(work, None) or next(reversed(self.steps))
        answer = file.answer or last
        if "{{" in answer:
            self.mentioned(answer, ("answer",), None)
        else:
            self.known(answer, ("answer",))
            answer = f"{{{{step:{answer}.result}}}}"
        return answer

    def expect_events(self, on: On) -> None:
        self.file.params.setdefault(EVENT, "")
        if on.webhook and self.author == "person":  # a model could have any text hidden from a person
            with suppress(InputError):  # only a delivery needs the secret
                on.webhook.learn_secret()

    def add_stages(self) -> None:
        before: list[str] = []
        seen: set[str] = set()
        for number, stage in enumerate(self.file.stages):
            if stage.name in seen:
                raise InputError(f"duplicate stage '{stage.name}'.", ("stages", number, "name"))
            seen.add(stage.name)
            if len(before) * len(stage.steps) > _STAGE_EDGES and stage.mode == "parallel":
                join = StepFile(id=f"before-stage-{number + 1}", after=before)
                before = [self.add(join, ("stages", number), [], stage.name)]
            names: list[str] = []
            for index, step in enumerate(stage.steps):
                implied = names[-1:] if names and stage.mode == "sequential" else before
                names.append(self.add(step, ("stages", number, "steps", index), implied, stage.name))
            before = names

    def add(self, given: StepFile, place: Place, implied: list[str], stage: str | None) -> str:
        name = given.id or f"step{len(self.steps) + 1}"
        if name in self.steps or not _ID.fullmatch(name):
            problem = "is used twice" if name in self.steps else "may hold only letters, digits, _ and -"
            raise InputError(f"{dotted(place)}: the id '{name}' {problem}.", (*place, "id"))
        used = given.model_fields_set
        agent, input = given.agent or "", {} if given.input is None else given.input
        values = given.__dict__
        extra = {field: values[field] for field in used & SHORTHANDS if values[field] is not None}
        if given.run is not None:
            agent, extra = agent or "shell", {"command": given.run, **extra}
        kinds = [
            bool(agent),
            given.question is not None,
            given.request is not None,
            given.pipeline is not None,
        ]
        only_joins = not any(kinds) and given.after and not (input or extra)
        if sum(kinds) != 1 and not only_joins:
            raise InputError(
                f"step '{name}' needs exactly one of `run`, `agent`, `question`, `request` and `pipeline`.",
                place,
            )
        if (defaults := self.file.defaults.get(agent, {})) or extra:
            if not isinstance(input, dict) or not extra.keys().isdisjoint(input):
                raise InputError(
                    f"step '{name}': `input` must be a mapping, without {', '.join(extra)}.", place
                )
            input = defaults | input | extra
        fields = {field: values[field] for field in used & _COPIED}
        fields |= {"id": name, "agent": agent, "input": input, "stage": stage}
        fields["author"] = self.author if given.compose is None else "model"  # who writes the input
        fields["after"] = implied if given.after is None else given.after
        step = Step.model_validate(fields)
        if loop := given.until:
            named = [
                each.name for each, _ in references(loop.condition, (*place, "until")) if each.kind == "step"
            ]
            step.until = Until(**dict(loop) | {"repeat": named if loop.repeat is None else loop.repeat})
        self.steps[name], self.places[name], self.written[name] = step, place, given
        if given.pipeline is not None or given.params is not None:
            try:
                self.add_pipeline(step, given)
            except InputError as error:
                raise InputError(f"step '{name}': {error}", (*place, *error.place), error.status) from None
        return name

    def add_pipeline(self, step: Step, given: StepFile) -> None:
        if given.pipeline is None:
            raise InputError("`params` is for a step with `pipeline`. An agent takes `input`.", ("params",))
        if misplaced := sorted(_NOT_FOR_CALLERS & given.model_fields_set):
            problem = f"`{misplaced[0]}` belongs on the steps of {given.pipeline}. Values go in as `params`."
            raise InputError(problem, (misplaced[0],))
        try:
            file = self.nested.load(given.pipeline, self.folder(), self.load_nested)
        except InputError as error:
            raise InputError(str(error), ("pipeline",), error.status) from None
        inner = file.pipeline
        params.check_passed(inner.params, step.params or {}, given.pipeline)
        if step.params and scalars.words(step.params):
            settled = spelling.settle(inner.steps, inner.params | step.params, self.catalog)
            step.params = {name: settled[name] for name in step.params}
        step.pipeline, step.version = file.name, file.version
        step.risk = max((each.risk for each in inner.steps), key=RISKS.index)

    def folder(self) -> Path:
        """Where the paths of this file's sub-pipelines start."""
        workspace, body = self.nested.workspace, self.body
        if "\0" in body.folder + body.file:
            raise InputError("the file's own name is not a path.")
        if body.folder:
            return workspace / body.folder
        # The workbench and triggers name a file of the project, whatever the workspace.
        places = [workspace / body.file, project_dir() / body.file]
        file = next(filter(os.path.isfile, places), None)
        return Path(os.path.realpath(file)).parent if file else workspace / os.path.dirname(body.file)

    def origin(self, step: Step, place: Place) -> Place:
        """Where the file has a part of a step. Its input is put together from several places."""
        given, own = self.written[step.id], self.places[step.id]
        match place:
            case ("input", "command", *rest) if given.run is not None:
                return (*own, "run", *rest)
            case ("input", str(field), *rest) if field in SHORTHANDS & given.model_fields_set:
                return (*own, field, *rest)
            case ("input", str(field), *rest) if field in self.file.defaults.get(step.agent, {}):
                if field not in (given.input or {}):
                    return ("defaults", step.agent, field, *rest)
        return (*own, *place)

    def link(self) -> None:
        """Checks each step, and makes the steps that it refers to its dependencies."""
        for agent in self.file.defaults:
            if agent not in self.catalog.agents:
                hint = did_you_mean(agent, self.catalog.agents)
                raise InputError(f"defaults: unknown agent '{agent}'. {hint}", ("defaults", agent))
        loops = [step for step in self.steps.values() if step.until]
        # A step that repeats may read the last pass of the step that closes its loop.
        closers = {(name, step.id) for step in loops if step.until for name in (*step.until.repeat, step.id)}
        for step in self.steps.values():
            try:
                mentioned = self.check(step)
            except InputError as error:
                raise InputError(f"step '{step.id}': {error}", self.origin(step, error.place)) from None
            if mentioned or step.after[1:]:
                needed = [name for name in mentioned if (step.id, name) not in closers]
                step.after = list(dict.fromkeys(reversed([*needed, *step.after])))[::-1]
        Ordering(self.steps, self.places, self.last_cleanups()).complete(self.files())

    def files(self) -> file_order.Files:
        pipelines = {name: each.pipeline for name, each in self.nested.loaded.items()}
        known = self.params if self is self.outermost else {}  # each caller has values of its own
        return file_order.Files(self.nested.workspace, pipelines, known)

    def last_cleanups(self) -> set[str]:
        return {
            name
            for name, step in self.steps.items()
            if step.always and self.written[name].after is None and step.stage is None
        }

    def check(self, step: Step) -> list[str]:
        for index, name in enumerate(step.after):
            self.known(name, ("after", index))
        mentioned = []
        given = _TEMPLATED & step.model_fields_set
        for field in sorted(given - TEXT_FIELDS if step.literal else given, key=STEP_FIELDS.index):
            if (value := getattr(step, field)) and may_refer(value):
                mentioned += self.mentioned(value, (field,), step)
        if step.until:
            looped = [self.known(name, ("until", "repeat")) for name in step.until.repeat]
            mentioned += [
                n for n in (*looped, *self.mentioned(step.until.condition, ("until",), step)) if n != step.id
            ]
        if step.when is not None:
            _check_condition("when", step.when)
        if step.until:
            _check_condition("until", step.until.condition)
        if step.result_schema is not None:
            check_result_schema(step.result_schema)
        self.catalog.check(step)
        return mentioned

    def mentioned(self, value: Any, place: Place, step: Step | None) -> list[str]:
        near_misses.refuse(value, place, self.params, self.steps)
        names = []
        for reference, where in references(value, place):
            if reference.kind == "step":
                names.append(self.known(reference.name, where, f" in {reference.text}"))
            elif reference.kind == "param" and reference.name not in self.params:
                hint = did_you_mean(reference.name, self.params)
                raise InputError(f"unknown parameter in {reference.text}. {hint}", where)
            elif (
                reference.kind == "item"
                and step
                and step.for_each is not None
                and place[0] in ("when", "until")
            ):
                raise InputError(
                    f"`{place[0]}` is tested for the whole step, so it cannot use {reference.text}.", where
                )
        return names

    def known(self, name: str, place: Place, within: str = "") -> str:
        if name not in self.steps:
            raise InputError(f"unknown step '{name}'{within}. {did_you_mean(name, self.steps)}", place)
        return name


def _check_condition(field: str, text: str) -> None:
    try:
        conditions.parse(text)
    except InputError as error:
        raise InputError(str(error), (field,)) from None


def _parse(data: Any) -> PipelineFile:
    if not isinstance(data, dict):
        raise InputError("a pipeline is a mapping with `steps` or `stages`.")
    stages = data.get("stages")
    parts = [data, *stages] if isinstance(stages, list) else [data]
    lists = [part.get("steps") for part in parts if isinstance(part, dict)]
    if (count := sum(len(steps) for steps in lists if isinstance(steps, list))) > limits.STEPS:
        raise InputError(f"the pipeline has {count:,} steps; the limit is {limits.STEPS:,}.", ("steps",), 413)
    try:
        file = PipelineFile.model_validate(data)
    except ValidationError as error:
        models = (PipelineFile, Stage, StepFile, Loop, On, Webhook)
        raise invalid(
            error, [field.alias or name for model in models for name, field in model.model_fields.items()]
        ) from None
    if bool(file.steps) == bool(file.stages):
        raise InputError("a pipeline needs either `steps` or `stages`, with at least one step.", ("steps",))
    return file
