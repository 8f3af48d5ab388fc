"""Turns a command to start or retry a run into its settings and steps, or refuses it."""

import os
from pathlib import Path
from typing import Any

from switchboard.common import limits
from switchboard.common.config.cron import today
from switchboard.common.errors import InputError, explained
from switchboard.common.paths import project_dir, stored_workspace, workspace_path
from switchboard.common.protocol import commands as c
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.common.protocol.views import Checked, DryRunView
from switchboard.common.values.uploads import references_of
from switchboard.common.values.validation import check_result_schema
from switchboard.router.journal.reader import History
from switchboard.router.journal.views import step_view, title
from switchboard.router.node import background
from switchboard.router.node.open_runs import OpenRuns
from switchboard.router.plan import load, selection
from switchboard.router.plan.catalog import Catalog
from switchboard.router.run import policy
from switchboard.router.run.export import mermaid, pipeline_source
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState


def first_plan(command: c.Start | c.DryRun, catalog: Catalog, history: History) -> tuple[RunSpec, list[Step]]:
    has_pipeline = command.pipeline is not None or command.source is not None
    if (command.query is not None) + has_pipeline + (command.plan is not None) != 1:
        raise InputError("Give either `query` or `pipeline`, or else `plan`.")
    if command.plan is not None:
        spec, steps = _previewed(history.exact(command.plan), command, catalog)
    elif command.query is None:
        folder = workspace_path(_workspace(command) if command.workspace else ".")
        spec, steps = load.load(command, catalog, command.author, workspace=folder)
    elif not command.query.strip():
        raise InputError("query: the request is empty.")
    elif len(command.query) > limits.QUERY_CHARS:
        raise InputError(
            f"query: the limit is {limits.QUERY_CHARS:,} characters. Name a file instead.", status=413
        )
    else:
        spec, steps = RunSpec(query=command.query, mode="agent", author=command.author), []
    if command.step is not None:
        if not steps:
            raise InputError("step: only a pipeline has steps to choose from.")
        spec, steps = selection.only(command.step, spec, steps)
    if command.allow and command.author == "model":
        raise InputError("allow: only a person can allow risks.")
    changes: dict[str, Any] = {
        "allow": [load.allowed(name, catalog) for name in dict.fromkeys((*spec.allow, *command.allow))],
        "workspace": _workspace(command) if command.workspace else spec.workspace or ".",
        "project_file": _project_file(command),
        "path": command.path,
        "umask": command.umask,
        "date": spec.date or today((command.environment or {}).get("TZ", "").removeprefix(":")),
        "has_environment": command.environment is not None,
        "mode": command.mode or spec.mode,
        "max_turns": (command.query and command.max_rounds) or spec.max_turns,
        "max_rounds": command.max_rounds or spec.max_rounds,
        "max_tokens": command.max_tokens or spec.max_tokens,
        "max_cost": command.max_cost or spec.max_cost,
        "max_seconds": command.max_seconds or spec.max_seconds,
        "plan_only": command.plan_only,
        "force": command.force,
    }
    nested = [step for pipeline in spec.pipelines.values() for step in pipeline.steps]
    if command.query or any(step.request for step in (*steps, *nested)):
        changes["instructions"] = background.instructions(Path(workspace_path(changes["workspace"])))
    if command.instructions:
        changes["instructions"] = background.with_callers(
            changes.get("instructions", ""), command.instructions
        )
    if command.result_schema is not None:
        changes["result_schema"] = _answer_schema(command.result_schema, command)
    if command.history and command.follows:
        raise InputError("Give `history` or `continue`, not both.")
    if command.history:
        changes |= background.retold(command.history)
    if command.follows:
        is_last = command.follows == "last"
        before = history.last_request(changes["workspace"], command.author) if is_last else command.follows
        changes |= background.following(history.fold(before), catalog)
    return spec.model_copy(update=changes), steps


def _previewed(preview: Run, command: c.Start | c.DryRun, catalog: Catalog) -> tuple[RunSpec, list[Step]]:
    """A model wrote these steps, so they ask for approval as those of a request do."""
    before = preview.spec
    if not (before.plan_only and before.query and preview.status == "succeeded"):
        raise InputError(f"plan: run {preview.id} is not the finished preview of a request.", status=409)
    if command.author == "model":
        raise InputError("plan: only a person can run a preview.")
    spec, steps = load.load(c.PipelineBody(source=pipeline_source(preview)), catalog, "model")
    kept = {
        "name": title(preview),
        "author": before.author,
        "workspace": before.workspace,
        "attachments": before.attachments,
    }
    return spec.model_copy(update=kept), steps


def _answer_schema(schema: dict[str, Any], command: c.StartBody) -> dict[str, Any]:
    if command.query is None or command.plan_only:
        raise InputError("schema: only a request's answer takes one. In a pipeline, give it to a step.")
    with explained("schema"):
        check_result_schema(schema)
    return schema


def _workspace(command: c.Start | c.DryRun) -> str:
    project = project_dir()
    if "\0" in command.workspace or not os.path.isdir(
        folder := project / os.path.expanduser(command.workspace)
    ):
        raise InputError(f"workspace: {command.workspace} is not a folder.")
    if command.author == "model" and not folder.resolve().is_relative_to(project.resolve()):
        raise InputError("workspace: only a person can choose a folder outside the project.")
    return stored_workspace(folder)


def _project_file(command: c.PipelineBody) -> str:
    if not command.folder:
        return command.file
    from_project = os.path.dirname(os.path.normpath(project_dir() / command.file))
    return command.file if from_project == command.folder else ""


def edited_plan(command: c.Retry, run: Run, catalog: Catalog) -> tuple[RunSpec, list[Step]] | None:
    if command.pipeline is None and command.source is None:
        if command.params:
            raise InputError("params: give the pipeline too, to retry with other values.")
        return None
    before = run.spec
    spec, steps = load.load(command, catalog, "person", before, workspace_path(before.workspace))
    # The file decides the fields that loading it sets. All others belong to the run and its caller.
    changes = {name: getattr(spec, name) for name in spec.model_fields_set} | {
        "project_file": _project_file(command),
        "plan_only": False,
        "date": before.date,
    }
    by_file = [name.strip().casefold() for name in before.declared.allow] if before.declared else []
    by_caller = [name for name in before.allow if name.casefold() not in by_file]
    changes["allow"] = list(
        dict.fromkeys([*(load.allowed(name, catalog) for name in spec.allow), *by_caller])
    )
    if before.query and spec.request:  # an export holds the query as its `request`
        changes["query"] = spec.request
    return before.model_copy(update=changes), steps


def check(command: c.Check, runs: OpenRuns) -> Checked:
    return _checked(*load.load(command, runs.catalog, "person"), runs)


async def dry_run(command: c.DryRun, runs: OpenRuns, history: History) -> DryRunView:
    if command.query is not None:
        raise InputError("A dry run takes a pipeline. For a request, `plan_only` shows the steps.")
    spec, steps = first_plan(command, runs.catalog, history)
    if command.attachments:  # a step is told of them, so they count in whether it is up to date
        spec = spec.model_copy(update={"attachments": references_of(command.attachments)})
    return {**_checked(spec, steps, runs), "forecast": await runs.forecast(spec, steps, command.environment)}


def _checked(spec: RunSpec, steps: list[Step], runs: OpenRuns) -> Checked:
    views = [step_view(StepState(step, step, index, 1, step.risk)) for index, step in enumerate(steps)]
    advice = policy.advise(spec, steps, runs.failures_of(spec.name or spec.file))
    return Checked(name=spec.name, steps=views, advice=advice, mermaid=mermaid(steps))
