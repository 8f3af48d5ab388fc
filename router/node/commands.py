"""Takes clients' commands. Each is acted on once, however often it is sent."""

import re
import secrets
import sqlite3
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from switchboard.common import limits
from switchboard.common.config.settings import learn_configured_secrets
from switchboard.common.errors import InputError, describe, invalid
from switchboard.common.locks import PAUSE, is_held
from switchboard.common.paths import STATE, is_temporary, workspace_path
from switchboard.common.protocol import commands as c
from switchboard.common.protocol.messages import WorkflowLog
from switchboard.common.protocol.plan import RunSpec
from switchboard.common.protocol.views import Checked
from switchboard.common.secrets.known import hide_variables, without_ours
from switchboard.common.secrets.markers import redact
from switchboard.common.text import check_nesting, clip
from switchboard.router.journal.damage import Damaged
from switchboard.router.journal.views import run_view, step_view
from switchboard.router.node import intake
from switchboard.router.node.loop import Hub
from switchboard.router.plan import load
from switchboard.router.run import approvals, policy
from switchboard.router.run.export import mermaid
from switchboard.router.run.retry import retry
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.step_state import StepState

_COMMAND: TypeAdapter[c.Command] = TypeAdapter(c.Command)
_RUN_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Desk:
    def __init__(self, hub: Hub) -> None:
        self.hub = hub
        self.held: list[Any] = []  # until the agents have registered
        self.ready = False
        self.new: list[tuple[c.Start, Scheduler]] = []
        self.done: set[str] = set()  # commands acted on since the last commit
        self.pause = f"pause {hub.link.dataflow_id}"  # outlasts this router, but not its dataflow
        self.paused = self._is_done(self.pause)  # by `POST /api/pause`
        self.heed_pause()

    def heed_pause(self) -> None:
        """A command pauses by holding a lock, so that the pause ends with it."""
        self.hub.dispatcher.paused = self.paused or is_held(self.hub.project / STATE / PAUSE)

    def take(self, rows: list[Any]) -> None:
        self.ready = self.ready or self.hub.registry.settled
        rows, self.held = self.held + rows, []
        if rows:
            learn_configured_secrets()
        for row in rows:
            command = None
            try:
                command = _parse(row)
                if self.ready or self.hub.damaged or command.command == "status":
                    self._act(command)
                else:
                    self.held.append(row)
            except InputError as error:
                self._refuse(command, row, error)
            except Exception as error:  # a client would send the row again to every new router
                self.hub.abort(None, error)
                self._refuse(
                    command, row, InputError(f"Switchboard itself failed: {describe(error)}", status=500)
                )
        self._admit()
        self.done.clear()

    def _act(self, command: c.Command) -> None:
        hub = self.hub
        if hub.damaged and command.command != "status":
            raise InputError(hub.fault or "", status=507)
        if isinstance(command, c.Simple | c.Check):
            return self._reply(command, result=self._inspect(command))
        if isinstance(command, c.Prune):
            return self._reply(command, result={"runs": self._prune(command.days)})
        if hub.fault and command.command != "watch":
            raise InputError(hub.fault, status=507)
        if isinstance(command, c.Start):
            return self._start(command)
        self._admit()
        if command.command == "watch":
            return self._follow(command, hub.journal.find(command.run))
        fresh = not self._is_done(command.id)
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

    def _is_done(self, id: str) -> bool:
        return id in self.done or bool(
            list(self.hub.journal.query("SELECT 1 FROM commands WHERE id = ?", id))
        )

    def _start(self, command: c.Start) -> None:
        hub, id = self.hub, _run_id(command.id)
        if id in hub.runs or hub.journal.status(id):
            self._admit()
            return self._follow(command, id)
        if len(hub.runs) >= limits.OPEN_RUNS <= sum(run.status == "running" for run in hub.runs.values()):
            raise InputError(
                f"{limits.OPEN_RUNS:,} runs are running, which is the limit. Try again later.", status=429
            )
        spec, steps = intake.first_plan(hub, command)
        learn_configured_secrets(Path(workspace_path(spec.workspace)))
        if command.environment is not None:
            hub.environments[id] = without_ours(command.environment)
            hide_variables(hub.environments[id])
            hub.journal.vault.keep_environment(id, hub.environments[id])
        run = hub.runs[id] = Scheduler(id, hub)
        run.accept(spec, steps)
        self.new.append((command, run))

    def _admit(self) -> None:
        """New runs are committed before they act, so that a full disk refuses them whole."""
        if not self.new:
            return
        hub, new, self.new = self.hub, self.new, []
        accepted = hub.commit()
        for command, run in new:
            if accepted:
                self._follow(command, run.id)
            else:
                hub.journal.discard(run.id)
                hub.environments.pop(run.id, None)
                del hub.runs[run.id], hub.dispatcher.touched[run]
                self._refuse(command, None, InputError(hub.fault or "", status=507))

    def _change(self, command: c.Approve | c.Reject | c.Answer | c.Retry | c.OnRun, id: str) -> None:
        hub = self.hub
        dormant = id not in hub.runs
        run = hub.load(id) if dormant else hub.runs[id]
        if isinstance(command, c.Retry):
            if run.ended is not None or not dormant:  # an interrupted run has just been resumed
                retry(run, command, intake.edited_plan(hub, command, run))
                hub.runs[id] = run
        elif run.ended is not None:
            if command.command != "cancel" or run.status != "cancelled":
                raise InputError(f"Run {id} has already ended: {run.status}.", status=409)
        elif isinstance(command, c.OnRun):
            run.stop("cancelled", "Cancelled by a person.")
        else:
            approvals.answer(run, command)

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
        memory.state(agents, redact(command.text))

    def _prune(self, days: float) -> int:
        hub = self.hub
        hub.turn()
        hub.mirror(float("inf"))
        try:
            return hub.journal.prune(hub.now() - days * 86400, hub.folder)
        except sqlite3.Error as error:
            raise InputError(
                f"The runs' files are deleted, but not their events: {error}.", status=507
            ) from None

    def _inspect(self, command: c.Simple | c.Check) -> Any:
        hub = self.hub
        if isinstance(command, c.Check):
            spec, steps = load.load(command, hub.catalog, "person")
            views = [
                step_view(StepState(step, step, index, 1, step.risk)) for index, step in enumerate(steps)
            ]
            advice = policy.advise(spec, steps, hub.recent.count((spec.name or spec.file, True)))
            return Checked(name=spec.name, steps=views, advice=advice, mermaid=mermaid(steps))
        if command.command in ("agents", "preferences"):
            return list(hub.catalog.agents.values()) if command.command == "agents" else hub.memory.all
        if command.command != "status":
            self.paused = command.command == "pause"
            hub.journal.write("DELETE FROM commands WHERE id = ?", self.pause)
            if self.paused:
                hub.journal.write("INSERT INTO commands VALUES (?, ?)", self.pause, hub.now())
        self.heed_pause()
        awaited = set() if self.ready else hub.registry.awaited()
        statuses = [run.status for run in hub.runs.values()]
        return {
            "ready": self.ready and not hub.damaged,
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
                    "error": "it has not registered yet." if id in awaited else agent.error,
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
        query = command.query if isinstance(command, c.Start) else None
        if hub.damaged or isinstance(error, Damaged):  # it is told, though nothing can be recorded
            accepted = WorkflowLog(workflow_id=id, status="accepted", input=redact(query or ""))
            failed = WorkflowLog(
                workflow_id=id, status="finished", message=str(error), data={"status": "failed"}
            )
            return hub.link.send("workflow_status", [accepted.row(), failed.row()])
        if id not in hub.runs and not hub.journal.status(id):
            run = hub.runs[id] = Scheduler(id, hub)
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
