"""What agents send to the router: results, live output, requests and logs."""

import sys
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from switchboard.common import limits
from switchboard.common.errors import InputError, invalid
from switchboard.common.protocol.messages import FlowMessage, Report, WorkflowLog
from switchboard.common.secrets.known import learn
from switchboard.common.text import as_text, check_nesting, one_line
from switchboard.router.dispatch.workers import Flight, Worker
from switchboard.router.journal.vault import without_secret
from switchboard.router.node.loop import Hub
from switchboard.router.run import approvals, children
from switchboard.router.run.state import STATUSES


def on_result(hub: Hub, worker: Worker, row: Any) -> None:
    try:
        message = FlowMessage.model_validate_json(row)
        if row.count("{") + row.count("[") > limits.NESTING:
            check_nesting([message.result, message.input], "it")
    except (InputError, ValidationError) as error:
        problem = invalid(error) if isinstance(error, ValidationError) else error
        return _refuse(
            hub, worker, row, f"{worker.node} sent a malformed message: {str(problem).rstrip('.')}."
        )
    learn(message.secrets)
    flight = worker.match(message)
    try:
        _on_message(hub, worker, flight, message, len(row))
    except Exception as error:
        hub.abort(flight.run if flight else None, error)


def _on_message(hub: Hub, worker: Worker, flight: Flight | None, message: FlowMessage, size: int) -> None:
    if message.kind in ("step", "result"):
        if worker.descriptor.control:
            worker.acks.append((message.workflow_id, message.step_id or "", message.attempt or 0))
        if flight and size > limits.MESSAGE_BYTES:
            _fail(hub, flight, f"The result has over {size:,} bytes; the limit is {limits.MESSAGE_BYTES:,}.")
        elif flight:
            hub.dispatcher.finish(flight, message)
    elif flight is None or flight.abandoned or not flight.run.holds(flight.state):
        return
    elif message.kind == "progress":
        flight.run.emit("progress", flight.state, output=as_text(message.result))
    elif message.kind == "stream":
        children.stream(flight.run, flight.state, as_text(message.result))
    else:
        hub.dispatcher.hold(flight, message.ref)
        try:
            _on_request(hub, flight, message)
        except (InputError, ValidationError) as error:
            problem = invalid(error) if isinstance(error, ValidationError) else error
            hub.dispatcher.reply(flight.state, message.ref, None, str(problem))


def _on_request(hub: Hub, flight: Flight, message: FlowMessage) -> None:
    run, state, request = flight.run, flight.state, message.input
    if message.kind == "ask" and isinstance(request, dict):
        approvals.ask(run, state, message.ref, request)
    elif message.kind == "call" and isinstance(request, dict) and message.ref.isalnum():
        children.call(run, state, message.ref, request)
    elif message.kind == "unseen" and isinstance(request, list):
        sql = """SELECT value FROM json_each(?)
            WHERE NOT EXISTS (SELECT 1 FROM marks WHERE scope = ? AND marks.key = value)"""
        keys = {without_secret(str(key)): key for key in request}
        rows = hub.journal.query(sql, to_json(list(keys)).decode(), hub.scope_of_marks(run, state))
        hub.dispatcher.reply(state, message.ref, [keys[stored] for (stored,) in rows], None)
    elif message.kind == "agents":
        hub.dispatcher.reply(
            state, message.ref, [a for a in hub.catalog.agents.values() if not a.error], None
        )
    else:
        raise InputError(f"The router cannot read this `{message.kind}` request.")


def _refuse(hub: Hub, worker: Worker, row: Any, problem: str) -> None:
    """Fails the step that an unreadable row is about, if that can be told."""
    named: dict[str, Any] = {}
    with suppress(ValueError, TypeError):
        named = dict(from_json(row, allow_partial=True))
    suspects = [
        flight
        for flight in worker.flights.values()
        if (named.get("workflow_id") or flight.key[0], named.get("step_id") or flight.key[1])
        == flight.key[:2]
    ]
    problem += f" Each row must be a FlowMessage as JSON; this one was: {one_line(repr(row))}"
    if len(suspects) == 1 and ("workflow_id" in named or not worker.descriptor.control):
        if worker.descriptor.control:
            worker.acks.append(suspects[0].key)
        _fail(hub, suspects[0], problem)
    else:
        print(problem, file=sys.stderr, flush=True)


def _fail(hub: Hub, flight: Flight, error: str) -> None:
    hub.dispatcher.finish(flight, FlowMessage(workflow_id="", error=error, report=Report(retryable=False)))


def on_log(hub: Hub, node: str, row: Any) -> None:
    """An agent's own event is passed on, and never taken for one of the router's."""
    try:
        log = WorkflowLog.model_validate_json(row)
    except ValidationError:
        log = WorkflowLog(message=str(row))
    if log.status in STATUSES:
        log.status, log.data = "log", {"status": log.status}
    if "node_id" not in log.model_fields_set:
        log.node_id = node
    log.time, log.seq, log.offset = hub.now(), 0, 0
    if (run := hub.runs.get(log.workflow_id)) and run.ended is None:
        log.seq = run.seq + 1
        log = WorkflowLog(**dict(log))  # sets every field, so that the row has them all
        run.apply(log)
        hub.record(run, log)
    else:
        hub.broadcast.append(hub.journal.vault.conceal(log).row())
