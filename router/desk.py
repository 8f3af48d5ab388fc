"""Takes clients' commands. Each is acted on once, however often it is sent."""

import os
import re
import secrets
import shutil
import sqlite3
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from common import commands as c
from common import limits
from common.errors import InputError, did_you_mean, invalid
from common.paths import is_temporary
from common.protocol import RISKS, Entry
from common.text import as_text, check_nesting, clip
from router import people, pipeline, policy, shared_state
from router.export import mermaid
from router.hub import Hub
from router.plan import RunSpec, Step
from router.retry import retry
from router.scheduler import Scheduler
from router.show import run_view, step_view, title
from router.state import StepState
from router.views import Checked

_COMMAND: TypeAdapter[c.Command] = TypeAdapter(c.Command)
_RUN_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_HISTORY = 10  # earlier requests that a follow-up knows of


class Desk:
    def __init__(self, hub: Hub) -> None:
        self.hub = hub
        self.held: list[Any] = []  # until the agents have registered
        self.ready = False
        self.new: list[tuple[c.Start, Scheduler]] = []
        self.done: set[str] = set()  # commands acted on since the last commit

    def take(self, rows: list[Any]) -> None:
        self.ready = self.ready or self.hub.registry.settled
        rows, self.held = self.held + rows, []
        for row in rows:
            command = None
            try:
                command = _parse(row)
                if self.ready or command.command == "status":
                    self._act(command)
                else:
                    self.held.append(row)
            except InputError as error:
                self._refuse(command, row, error)
        if self.new:
            self._admit()
        self.done.clear()

    def _act(self, command: c.Command) -> None:
        hub = self.hub
        if isinstance(command, c.Simple | c.Check):
            return self._reply(command, result=self._inspect(command))
        if hub.fault:
            raise InputError(hub.fault, status=507)
        if isinstance(command, c.Start):
            return self._start(command)
        if self.new:
            self._admit()
        if command.command == "watch":
            return self._follow(command, hub.journal.find(command.run))
        fresh = command.id not in self.done and not any(
            hub.journal.query("SELECT 1 FROM commands WHERE id = ?", command.id)
        )
        if isinstance(command, c.Prune):
            return self._reply(command, result={"runs": self._prune(command.days)})
        if isinstance(command, c.Feedback | c.Prefer | c.Forget):
            if fresh:
                self._remember(command)
            self._reply(command, result=hub.memory.all)
        else:
            id = hub.journal.find(command.run)
            if fresh:
                self._change(command, id)
            self._follow(command, id)
        if fresh:
            self.done.add(command.id)
            hub.journal.write("INSERT INTO commands VALUES (?, ?)", command.id, hub.now())

    def _start(self, command: c.Start) -> None:
        hub, id = self.hub, _run_id(command.id)
        if id in hub.runs or hub.journal.status(id):
            if self.new:
                self._admit()
            return self._follow(command, id)
        if len(hub.runs) >= limits.OPEN_RUNS <= sum(run.status == "running" for run in hub.runs.values()):
            raise InputError(
                f"{limits.OPEN_RUNS:,} runs are running, which is the limit. Try again later.", status=429
            )
        spec, steps = self._plan(command)
        run = hub.runs[id] = Scheduler(id, hub)
        run.accept(spec, steps)
        self.new.append((command, run))

    def _admit(self) -> None:
        """New runs are committed before they act, so that a full disk refuses them whole."""
        hub, new, self.new = self.hub, self.new, []
        accepted = hub.commit()
        for command, run in new:
            if accepted:
                self._follow(command, run.id)
            else:
                hub.journal.discard(run.id)
                del hub.runs[run.id], hub.dispatcher.touched[run]
                self._refuse(command, None, InputError(hub.fault or "", status=507))

    def _plan(self, command: c.Start) -> tuple[RunSpec, list[Step]]:
        hub = self.hub
        if (command.query is None) == (command.pipeline is None and command.source is None):
            raise InputError("Give either `query` or `pipeline`.")
        if command.query is None:
            spec, steps = pipeline.load(command, hub.catalog, command.author)
        elif not command.query.strip():
            raise InputError("query: the request is empty.")
        elif len(command.query) > limits.QUERY_CHARS:
            raise InputError(
                f"query: the limit is {limits.QUERY_CHARS:,} characters. Name a file instead.", status=413
            )
        else:
            spec, steps = RunSpec(query=command.query, mode="agent", author=command.author), []
        if command.allow and command.author == "model":
            raise InputError("allow: only a person can allow risks.")
        changes: dict[str, Any] = {
            "allow": [self._allowed(name) for name in dict.fromkeys((*spec.allow, *command.allow))],
            "workspace": self._workspace(command),
            "path": command.path,
            "mode": command.mode or spec.mode,
            "max_rounds": command.max_rounds or spec.max_rounds,
            "plan_only": command.plan_only,
        }
        if command.follows:
            before = hub.journal.fold(command.follows)
            said = (before.spec.query or title(before), clip(as_text(before.error or before.answer), 8000))
            entries = shared_state.merge(before, before.plan)
            changes["follows"], changes["history"] = before.id, [*before.spec.history, said][-_HISTORY:]
            changes["inherited"] = [Entry.model_validate(entry) for entry in entries]
        return spec.model_copy(update=changes), steps

    def _allowed(self, name: str) -> str:
        known = [*RISKS, *self.hub.catalog.agents]
        for match in (each for each in known if each.casefold() == name.strip().casefold()):
            return match
        raise InputError(f"allow: '{name}' is no risk and no agent. {did_you_mean(name, known)}")

    def _workspace(self, command: c.Start) -> str:
        project = self.hub.project
        if not command.workspace:
            return str(project)
        if not os.path.isdir(folder := project / os.path.expanduser(command.workspace)):
            raise InputError(f"workspace: {command.workspace} is not a folder.")
        if command.author == "model" and not folder.resolve().is_relative_to(project.resolve()):
            raise InputError("workspace: only a person can choose a folder outside the project.")
        return str(folder.resolve())

    def _change(self, command: c.Approve | c.Reject | c.Answer | c.Retry | c.OnRun, id: str) -> None:
        hub = self.hub
        dormant = id not in hub.runs
        run = hub.load(id) if dormant else hub.runs[id]
        if isinstance(command, c.Retry):
            if run.ended is not None or not dormant:  # an interrupted run has just been resumed
                retry(run, command, self._edited(command, run))
                hub.runs[id] = run
        elif run.ended is not None:
            if command.command != "cancel" or run.status != "cancelled":
                raise InputError(f"Run {id} has already ended: {run.status}.", status=409)
        elif isinstance(command, c.OnRun):
            run.stop("cancelled", "Cancelled by a person.")
        else:
            people.answer(run, command)

    def _edited(self, command: c.Retry, run: Scheduler) -> tuple[RunSpec, list[Step]] | None:
        if command.pipeline is None and command.source is None:
            if command.params:
                raise InputError("params: give the pipeline too, to retry with other values.")
            return None
        spec, steps = pipeline.load(command, self.hub.catalog, "person", run.spec.params)
        kept = {"workspace", "path", "allow", "follows", "history", "inherited", "query"}
        return spec.model_copy(update={name: getattr(run.spec, name) for name in kept}), steps

    def _remember(self, command: c.Feedback | c.Prefer | c.Forget) -> None:
        memory, catalog = self.hub.memory, self.hub.catalog
        if isinstance(command, c.Forget):
            return memory.forget(command.preference)
        agents = (
            [command.agent if command.agent == "router" else catalog.agent(command.agent).id]
            if command.agent
            else []
        )
        if isinstance(command, c.Feedback):
            used = {state.step.agent for state in self.hub.journal.fold(command.run).steps.values()}
            agents = (
                agents
                or [a.id for a in catalog.agents.values() if a.id in used and a.uses_model]
                or ["router"]
            )
            if command.rating:
                memory.rate(agents, command.rating == "good")
                if not command.text:
                    return
        memory.state(agents, command.text)

    def _prune(self, days: float) -> int:
        hub = self.hub
        hub.turn()
        hub.mirror(float("inf"))
        try:
            ids = hub.journal.prune(hub.now() - days * 86400)
        except sqlite3.Error as error:
            raise InputError(f"The journal cannot be pruned: {error}.", status=507) from None
        for id in ids:
            shutil.rmtree(hub.folder / id, ignore_errors=True)
        return len(ids)

    def _inspect(self, command: c.Simple | c.Check) -> Any:
        hub = self.hub
        if isinstance(command, c.Check):
            spec, steps = pipeline.load(command, hub.catalog, "person")
            views = [step_view(StepState(step, index, 1, step.risk)) for index, step in enumerate(steps)]
            advice = policy.advise(spec, steps, hub.recent.count((spec.name or spec.file, True)))
            return Checked(name=spec.name, steps=views, advice=advice, mermaid=mermaid(steps))
        if command.command in ("agents", "preferences"):
            return list(hub.catalog.agents.values()) if command.command == "agents" else hub.memory.all
        if command.command != "status":
            hub.dispatcher.paused = command.command == "pause"
        statuses = [run.status for run in hub.runs.values()]
        return {
            "ready": self.ready,
            "temporary": is_temporary(),
            "paused": hub.dispatcher.paused,
            "dataflow": hub.link.dataflow_id,
            "error": hub.fault,
            "running": statuses.count("running"),
            "waiting": statuses.count("waiting"),
            "in_flight": hub.dispatcher.in_flight,
            "schedules": [],  # the client's to fill
            "agents": [
                {
                    "id": id,
                    "error": agent.error,
                    "busy": sum(worker.busy for worker in hub.registry.serving[id]),
                    "queued": sum(map(len, hub.dispatcher.queues.get(id, {}).values())),
                }
                for id, agent in hub.catalog.agents.items()
            ],
        }

    def _follow(self, command: c.Envelope, id: str) -> None:
        """Answers with the run: now or, for `wait`, when it next ends or waits."""
        run = self.hub.runs.get(id)
        if command.reply and command.wait and run and run.status == "running":
            self.hub.watchers.setdefault(id, []).append(command.id)
        else:
            self._reply(command, run=id, result=run and run_view(run))

    def _reply(self, command: c.Envelope, **fields: Any) -> None:
        if command.reply:
            self.hub.answer(c.Reply(id=command.id, **fields))

    def _refuse(self, command: c.Command | None, row: Any, error: InputError) -> None:
        """A client that asked for no reply only reads `workflow_status`, so it gets a failed run."""
        hub, envelope = self.hub, command or _envelope(row)
        if envelope.reply:
            return self._reply(envelope, status=error.status, error=str(error), line=error.line)
        id = _run_id(envelope.id)
        if id not in hub.runs and not hub.journal.status(id):
            run = hub.runs[id] = Scheduler(id, hub)
            query = command.query if isinstance(command, c.Start) else None
            run.accept(RunSpec(name="refused", query=clip(query or "", 200)), [])
            run.finish("failed", error=str(error))


def _parse(row: Any) -> c.Command:
    if not isinstance(row, str):
        raise InputError("A query must be text: a request, or a command as JSON.")
    if not re.match(r'\s*\{\s*"', row) or '"command"' not in row:
        return c.Start(id=secrets.token_hex(8), query=row)
    try:
        command = _COMMAND.validate_json(row)
    except ValidationError as error:
        raise InputError(f"The command is malformed: {invalid(error)}") from None
    if row.count("{") + row.count("[") > limits.NESTING:
        check_nesting(command.__dict__, "The command")
    return command


def _envelope(row: Any) -> c.Envelope:
    try:
        return c.Envelope.model_validate(from_json(row, allow_partial=True))
    except (ValueError, TypeError):
        return c.Envelope(id=secrets.token_hex(8))


def _run_id(command_id: str) -> str:
    """A run is named after the command that starts it, which makes a repeat harmless."""
    return command_id if _RUN_ID.fullmatch(command_id) else c.digest(command_id)
