"""What agents send to the router: registrations, results, live output, requests and logs."""

import sys
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from switchboard.common import limits
from switchboard.common.errors import InputError, invalid
from switchboard.common.link import Event, Link
from switchboard.common.protocol import events as e
from switchboard.common.protocol.calls import PackedCall
from switchboard.common.protocol.messages import FlowMessage, Report, WorkflowLog
from switchboard.common.secrets.known import learn
from switchboard.common.text import as_text, check_nesting, one_line
from switchboard.router.dispatch.dispatcher import Dispatcher
from switchboard.router.dispatch.registry import Registry
from switchboard.router.dispatch.workers import Flight, Worker
from switchboard.router.journal.writer import Journal
from switchboard.router.node.open_runs import OpenRuns, abort
from switchboard.router.node.previews import Previews
from switchboard.router.node.replies import Replies
from switchboard.router.node.spending import keep_call, stop_if_overspent
from switchboard.router.node.transfers import Transfers
from switchboard.router.run.approvals import OUTDATED
from switchboard.router.run.scheduler import Scheduler


@dataclass
class Messages:
    link: Link
    journal: Journal
    registry: Registry
    dispatcher: Dispatcher
    runs: OpenRuns
    replies: Replies
    previews: Previews
    transfers: Transfers
    _spenders: set[Scheduler] = field(default_factory=set)

    def take(self, events: list[Event]) -> None:
        # A node's last results come before the news of its death, and that before its successor registers.
        for event in sorted(events, key=lambda each: (each.id.startswith("register_"), each.type != "INPUT")):
            channel, _, name = event.id.partition("_")
            worker = self.registry.workers.get(name)
            if event.type == "NODE_RESTARTED":
                self._on_restart(event.id)
            elif event.type == "INPUT_CLOSED" and worker and channel == "result":
                self.dispatcher.gone(worker, f"its process has exited. See the log of {worker.node}.")
            elif channel == "result" and worker and event.is_binary:
                self.transfers.take(worker.node, event.rows)
                continue
            for row in event.texts:
                if channel == "result" and worker:
                    self._on_row(worker, row)
                elif channel == "register" and worker:
                    self.dispatcher.register(worker, row)
                    self.previews.ask_again(worker.descriptor.id)
                elif channel == "log":
                    self._on_log(name, row)
        while self._spenders:  # only now, since a step's last call and its result come together
            stop_if_overspent(self._spenders.pop(), self.runs.now())

    def _on_restart(self, node: str) -> None:
        for worker in self.registry.workers.values():
            if self.link.source(f"register_{worker.node}") == node:
                self.dispatcher.gone(worker)

    def _on_row(self, worker: Worker, row: Any) -> None:
        try:
            message = FlowMessage.model_validate_json(row)
            if row.count("{") + row.count("[") > limits.NESTING:
                check_nesting([message.result, message.input], "it")
        except (InputError, ValidationError) as error:
            problem = f"{worker.node} sent a malformed message: {_in_words(error).rstrip('.')}."
            return self._refuse(worker, row, problem)
        learn(message.secrets)
        if message.kind == "preview" and message.ref:
            return self.previews.take(message)
        if message.kind == "check":
            return self.runs.incremental.checks.take(message)
        if message.kind == "preview":
            message.kind, message.result, message.error = "result", None, OUTDATED
        if message.kind == "model_call":
            return self._on_model_call(worker, message)
        flight = worker.match(message)
        try:
            if message.kind in ("step", "result"):
                self._on_result(worker, flight, message, len(row))
            elif flight and flight.is_live:
                self._on_message(flight, message)
        except Exception as error:
            abort(flight.scheduler if flight else None, error)

    def _on_model_call(self, worker: Worker, message: FlowMessage) -> None:
        """It was paid for, so it counts whatever has become of its attempt."""
        run, step, attempt = message.workflow_id, message.step_id or "", message.attempt or 1
        if worker.descriptor.control:
            worker.tell((run, step, attempt), "model_call", ref=message.ref)
        try:
            packed = PackedCall.model_validate(message.input)
        except ValidationError as error:
            return print(f"{worker.node} sent a malformed model call: {invalid(error)}", file=sys.stderr)
        if scheduler := self.runs.get(run):
            keep_call(self.journal, scheduler, packed, step, attempt)
            self._spenders.add(scheduler)

    def _on_result(self, worker: Worker, flight: Flight | None, message: FlowMessage, size: int) -> None:
        worker.acknowledge((message.workflow_id, message.step_id or "", message.attempt or 0))
        if flight and size > limits.MESSAGE_BYTES:
            self._fail(flight, f"The result has over {size:,} bytes; the limit is {limits.MESSAGE_BYTES:,}.")
        elif flight:
            self.runs.incremental.offer(flight.state, None if flight.abandoned else message.stamp)
            self.dispatcher.finish(flight, message)

    def _on_message(self, flight: Flight, message: FlowMessage) -> None:
        if message.kind == "progress":
            self.dispatcher.note_progress(flight)
            if text := as_text(message.result):
                flight.scheduler.emit(e.Progressed(flight.state.step.id, text))
        elif message.kind == "stream":
            self.dispatcher.note_progress(flight)
            flight.scheduler.stream(flight.state, as_text(message.result))
        else:
            self.dispatcher.hold(flight, message.ref)
            try:
                self._on_request(flight, message)
            except (InputError, ValidationError) as error:
                self.dispatcher.reply(flight.state, message.ref, None, _in_words(error))

    def _on_request(self, flight: Flight, message: FlowMessage) -> None:
        scheduler, state, ref, request = flight.scheduler, flight.state, message.ref, message.input
        if message.kind == "ask" and isinstance(request, dict):
            scheduler.ask(state, ref, request)
        elif message.kind == "call" and isinstance(request, dict) and ref.isalnum():
            scheduler.call(state, ref, request)
        elif message.kind == "unseen" and isinstance(request, list):
            self.dispatcher.reply(state, ref, self.journal.unseen(scheduler.run, state, request), None)
        elif message.kind == "agents":
            self.dispatcher.reply(state, ref, self.registry.catalog.available(), None)
        else:
            raise InputError(f"The router cannot read this `{message.kind}` request.")

    def _refuse(self, worker: Worker, row: Any, problem: str) -> None:
        """Fails the step that an unreadable row is about, if that can be told."""
        named: dict[str, Any] = {}
        with suppress(ValueError, TypeError):
            named = dict(from_json(row, allow_partial=True))
        suspects = [flight for flight in worker.flights.values() if _may_be_about(named, flight)]
        problem += f" Each row must be a FlowMessage as JSON; this one was: {one_line(repr(row))}"
        if len(suspects) == 1 and ("workflow_id" in named or not worker.descriptor.control):
            worker.acknowledge(suspects[0].key)
            self._fail(suspects[0], problem)
        else:
            print(problem, file=sys.stderr, flush=True)

    def _fail(self, flight: Flight, error: str) -> None:
        self.dispatcher.finish(
            flight, FlowMessage(workflow_id="", error=error, report=Report(retryable=False))
        )

    def _on_log(self, node: str, row: Any) -> None:
        """An agent's own event is passed on, and never taken for one of the router's."""
        try:
            log = WorkflowLog.model_validate_json(row)
        except ValidationError:
            log = WorkflowLog(message=str(row))
        if log.status in e.KINDS and log.status != e.Logged.name:
            log.status, log.data = e.Logged.name, {"status": log.status}
        if "node_id" not in log.model_fields_set:
            log.node_id = node
        log.time, log.seq, log.offset = self.runs.now(), 0, 0
        scheduler = self.runs.get(log.workflow_id)
        if scheduler and scheduler.run.ended is None:
            scheduler.pass_on(log)
        else:
            self.replies.broadcast([self.journal.vault.conceal(log).row()])


def _in_words(error: InputError | ValidationError) -> str:
    return str(invalid(error) if isinstance(error, ValidationError) else error)


def _may_be_about(named: dict[str, Any], flight: Flight) -> bool:
    run, step, _ = flight.key
    return (named.get("workflow_id") or run) == run and (named.get("step_id") or step) == step
