"""Takes clients' commands. Each is acted on once, however often it is sent."""

import asyncio
import re
import secrets
from dataclasses import dataclass, field
from functools import partial
from typing import Any, assert_never

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from switchboard.common import limits
from switchboard.common.config.settings import learn_configured_secrets
from switchboard.common.errors import InputError, describe, invalid
from switchboard.common.protocol import commands as c
from switchboard.common.protocol import events as e
from switchboard.common.protocol.plan import RunSpec
from switchboard.common.text import check_nesting, clip
from switchboard.common.values.uploads import hand_over
from switchboard.router.journal.preferences import Preferences
from switchboard.router.journal.writer import Journal
from switchboard.router.node import attachments, feedback, forking, intake
from switchboard.router.node.loop import Loop
from switchboard.router.node.open_runs import OpenRuns, abort
from switchboard.router.node.previews import Previews
from switchboard.router.node.readiness import Readiness
from switchboard.router.node.replies import Replies
from switchboard.router.node.undos import Undos
from switchboard.router.run.approvals import Current
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run

_COMMAND: TypeAdapter[c.Command] = TypeAdapter(c.Command)
_RUN_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass
class Commands:
    journal: Journal
    runs: OpenRuns
    replies: Replies
    readiness: Readiness
    preferences: Preferences
    previews: Previews
    undos: Undos
    loop: Loop
    _held: list[Any] = field(default_factory=list)  # until the agents have registered
    _new: list[tuple[c.Start | c.Retry, str]] = field(default_factory=list)  # runs that are not yet committed
    _approving: dict[str, c.Approve] = field(default_factory=dict)  # by id, while previews are made
    _dry_runs: dict[str, asyncio.Task[None]] = field(default_factory=dict)  # by id

    def take(self, rows: list[Any]) -> None:
        rows, self._held = self._held + rows, []
        if not rows:
            return
        learn_configured_secrets()
        for row in rows:
            command = None
            try:
                command = _parse(row)
                if command.command == "status":
                    self._say(command, self.readiness.status())
                elif self.journal.fault and self.journal.is_damaged:
                    raise self.journal.fault
                elif self.readiness.is_ready():
                    self._act(command)
                else:
                    self._held.append(row)
            except Exception as error:  # a client would send the row again to every new router
                self._refuse(command, row, _as_refusal(error))
        self._admit()

    def _act(self, command: c.Command) -> None:
        if isinstance(command, c.Start) or (isinstance(command, c.Retry) and command.fork):
            return self._start(command)
        self._admit()
        match command:
            case c.Approve():
                self._check_approval(command, self.journal.find(command.run))
            case c.Reject() | c.Answer() | c.Retry() | c.Cancel():
                id = self.journal.find(command.run)
                if self._is_new(command):
                    self._change(command, id)
                    self.journal.note_command(command.id)
                self._follow(command, id)
            case c.Undo():
                self.loop.flush()
                self.undos.start(command, self.journal.find(command.run), partial(self._answer, command))
            case c.Watch():
                id = self.journal.find(command.run)
                if self.journal.status(id) == "running":  # a temporary dataflow may have left it alone so far
                    self._open(id)
                self._follow(command, id)
            case c.ShowChange():
                scheduler = self.runs.get(id := self.journal.find(command.run))
                shown = scheduler.run if scheduler else self.journal.exact(id)
                self.previews.show(command, shown, self.runs, scheduler)
            case c.Feedback() | c.Prefer() | c.Forget():
                if self._is_new(command):
                    feedback.take(command, self.preferences, self.runs.catalog, self.journal)
                    self.journal.note_command(command.id)
                self._say(command, self.preferences.listed())
            case c.Check():
                self._say(command, intake.check(command, self.runs))
            case c.DryRun():
                if command.id not in self._dry_runs:
                    self._dry_runs[command.id] = asyncio.create_task(self._dry_run(command))
            case c.Prune():
                self.loop.flush()
                self._say(command, {"runs": self.journal.prune_older(command.days)})
            case c.Pause():
                self.readiness.pause(command.command == "pause")
                self._say(command, self.readiness.status())
            case c.Inspect():
                agents = list(self.runs.catalog.agents.values())
                self._say(command, agents if command.command == "agents" else self.preferences.listed())
            case _:
                assert_never(command)

    async def _dry_run(self, command: c.DryRun) -> None:
        try:
            self._say(command, await intake.dry_run(command, self.runs, self.journal))
        except Exception as error:
            self.replies.refuse(command.id, _as_refusal(error))
        del self._dry_runs[command.id]
        self.loop.turn()

    def _is_new(self, command: c.Envelope) -> bool:
        """Whether a command that changes something is still to be acted on."""
        if self.journal.fault:
            raise self.journal.fault
        return not self.journal.has_command(command.id)

    def _start(self, command: c.Start | c.Retry) -> None:
        id = _run_id(command.id)
        if self.journal.fault:
            raise self.journal.fault
        if self._exists(id):
            self._admit()
            return self._follow(command, id)
        self.runs.check_room()
        if isinstance(command, c.Retry):
            self._admit()  # the first run is read from the journal
            forking.begin(id, command, self.journal, self.runs)
        else:
            spec, steps = intake.first_plan(command, self.runs.catalog, self.journal)
            spec = attachments.take(command, id, spec, self.journal)
            self.runs.begin(id, spec, steps, command.environment)
        self._new.append((command, id))

    def _admit(self) -> None:
        """New runs are committed before they act, so that a full disk refuses them whole."""
        new, self._new = self._new, []
        if new:
            self.journal.try_commit()
        for command, id in new:
            if fault := self.journal.fault:
                self.runs.take_back(id)
                self._refuse(command, None, fault)
            else:
                self._follow(command, id)

    def _open(self, id: str) -> Scheduler:
        return self.runs.get(id) or self.runs.load(id)

    def _check_approval(self, command: c.Approve, id: str) -> None:
        if command.id in self._approving:
            self._approving[command.id] = command  # sent again, perhaps without `wait`
        elif self._is_new(command):
            scheduler = self._open(id)
            _require_open(scheduler.run)
            hand_over(command.attachments, id)
            self._approving[command.id] = command
            try:
                self.previews.check(
                    scheduler.run, command, self.runs, partial(self._approve, command.id, scheduler)
                )
            except Exception:
                self._approving.pop(command.id, None)
                raise
        else:
            self._follow(command, id)

    def _approve(self, command_id: str, scheduler: Scheduler, current: Current) -> None:
        command = self._approving.pop(command_id)
        try:
            if self._is_new(command):
                _require_open(scheduler.run)
                scheduler.answer(command, current)
                self.journal.note_command(command.id)
            self._follow(command, scheduler.run.id)
        except Exception as error:
            self._refuse(command, None, _as_refusal(error))

    def _change(self, command: c.Reject | c.Answer | c.Retry | c.Cancel, id: str) -> None:
        self.undos.require_none(id)
        was_dormant = self.runs.get(id) is None
        scheduler = self._open(id)
        run = scheduler.run
        if isinstance(command, c.Retry):
            was_interrupted = was_dormant and run.ended is None  # and loading it has resumed it
            if not was_interrupted:
                hand_over(command.attachments, id)
                scheduler.retry(command, intake.edited_plan(command, run, self.runs.catalog))
        elif not isinstance(command, c.Cancel):
            _require_open(run)
            scheduler.answer(command)
        elif run.status != "cancelled":
            _require_open(run)
            scheduler.cancel()

    def _exists(self, id: str) -> bool:
        return bool(self.runs.get(id) or self.journal.has_run(id))

    def _follow(self, command: c.Envelope, id: str) -> None:
        """Answers with the run: now or, for `wait`, when it next ends or waits."""
        if not command.reply:
            return
        scheduler = self.runs.get(id)
        if scheduler is None:
            self.replies.promise(c.Reply(id=command.id, run=id))
        elif command.wait and scheduler.run.status == "running":
            self.replies.watch(command.id, scheduler.run)
        else:
            self.replies.show(command.id, scheduler.run)

    def _say(self, command: c.Envelope, result: Any) -> None:
        if command.reply:
            answer = self.replies.say if self.journal.fault else self.replies.promise
            answer(c.Reply(id=command.id, result=result), self.runs.catalog.agents)

    def _answer(self, command: c.Command, outcome: object) -> None:
        if isinstance(outcome, Exception):
            self._refuse(command, None, _as_refusal(outcome))
        else:
            self._say(command, outcome)

    def _refuse(self, command: c.Command | None, row: Any, error: InputError) -> None:
        """A client that asked for no reply only reads `workflow_status`, so it gets a failed run."""
        envelope = command or _envelope(row)
        if envelope.reply:
            return self.replies.refuse(envelope.id, error)
        if not self.journal.is_damaged and not self._exists(id := _run_id(envelope.id)):
            query = command.query if isinstance(command, c.Start) else None
            refused = self.runs.begin(id, RunSpec(name="refused", query=clip(query or "", 200)), [])
            refused.finish(e.Finished("failed", message=str(error)))


def _require_open(run: Run) -> None:
    if run.ended is not None:
        raise InputError(f"Run {run.id} has already ended: {run.status}.", status=409)


def _as_refusal(error: Exception) -> InputError:
    if isinstance(error, InputError):
        return error
    abort(None, error)
    return InputError(f"Switchboard itself failed: {describe(error)}", status=500)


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
