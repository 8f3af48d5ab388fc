"""The node behind an SDK agent: runs its steps, and keeps each result until the router has it."""

import asyncio
import os
import sys
import threading
import time
import traceback
import uuid
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from pydantic import ValidationError
from pydantic_core import to_json

from switchboard.common import limits
from switchboard.common.config.settings import learn_configured_secrets
from switchboard.common.errors import InputError, StepError, SwitchboardError, describe
from switchboard.common.link import Link, Outbox
from switchboard.common.protocol.calls import pack
from switchboard.common.protocol.messages import (
    FlowMessage,
    Kind,
    ModelCall,
    NodeDescriptor,
    OutdatedError,
    Preview,
    Report,
    Stamp,
    control_row,
    running_step,
)
from switchboard.common.sdk.context import Context
from switchboard.common.sdk.definition import Defined, Definition
from switchboard.common.sdk.handlers import Handler, Setup
from switchboard.common.sdk.previews import UNSHOWN, preview
from switchboard.common.sdk.results import becoming_json, sendable
from switchboard.common.sdk.resuming import replay, tend_ledger
from switchboard.common.sdk.tracebacks import authors_traceback
from switchboard.common.sdk.tracking import Tracking
from switchboard.common.sdk.transfers import Transfers
from switchboard.common.secrets.known import learn, without_ours
from switchboard.common.secrets.markers import StreamRedactor, redact, redact_value
from switchboard.common.text import well_formed
from switchboard.common.values.binary import has_content, with_references

_CHECK_SECONDS = 5
_GATHER_SECONDS = 0.02
_CANCEL_SECONDS = 2
_BEAT_SECONDS = 0.25

Key = tuple[str, str, int]


class Served(Defined, Protocol):
    """What the runtime needs of an Agent."""

    info: NodeDescriptor
    handlers: dict[str, Handler]
    listeners: dict[str, Callable[[list[Any]], None]]

    def select(self, input: Any) -> tuple[Handler, dict[str, Any]]: ...


@dataclass(slots=True)
class _Attempt:
    task: asyncio.Task[None] | None = None
    thread: Future[Any] | None = None
    cancelled: str = ""  # the router's reason
    result: str = ""  # the row, once there is one
    said: int = 0
    beat: float = 0  # when the router last heard of progress that is too much to show
    asked_unseen: bool = False
    redactors: dict[Kind, StreamRedactor] = field(default_factory=dict)
    requests: dict[str, tuple[str, asyncio.Future[FlowMessage]]] = field(default_factory=dict)
    calls: dict[str, str] = field(default_factory=dict)  # rows, by ref, until the router has kept them
    parts: set[str] = field(default_factory=set)  # of calls, which need not be sent again


class Runtime:
    def __init__(self, agent: Served, link: Link) -> None:
        self.agent = agent
        self.link = link
        # Replicas share the agent's id, so the channels are named by the wiring.
        results = [name.removeprefix("result_") for name in link.outputs if name.startswith("result_")]
        self.node = results[0] if results else agent.info.id
        nodes = link.nodes()
        machines = {node["id"]: (node.get("deploy") or {}).get("machine") for node in nodes}
        self.remote = machines.get(self.node) != machines.get("router")
        declared = next((node.get("env") or {} for node in nodes if node["id"] == self.node), {})
        self.variables = without_ours({name: os.environ[name] for name in declared if name in os.environ})
        self.attempts: dict[Key, _Attempt] = {}
        self.previews: set[asyncio.Task[None]] = set()  # the loop holds tasks only weakly
        self.outbox = Outbox(self.deliver)
        self.transfers = Transfers(
            lambda rows: link.send_binary(f"result_{self.node}", rows), self.node if self.remote else ""
        )
        self.outgoing_calls: set[str] = set()  # the refs of those in the outbox
        self.texts: dict[tuple[Key, Kind], list[str]] = {}
        self.threads = ThreadPoolExecutor(max_workers=1024)  # the router holds the real limit
        self.definition = Definition(agent, self.variables)
        self.tracking = Tracking(self.definition, self, self.threads)
        self.checks: dict[str, asyncio.Task[None]] = {}  # by ref
        self.stuck: list[Future[Any]] = []
        self.ready = False
        agent.info.incarnation = uuid.uuid4().hex

    async def serve(self, setup: Setup | None, check: Setup | None) -> None:
        self.loop, self.thread = asyncio.get_running_loop(), threading.get_ident()
        learn_configured_secrets()
        watch = asyncio.create_task(self.watch(setup, check))
        while True:
            is_asked = False
            for event in await self.link.receive():
                if event.type == "STOP":
                    return await self.stop(watch)
                if event.type == "INPUT" and event.id == "init":
                    is_asked = True
                elif event.type == "INPUT" and event.id in self.agent.listeners:
                    self.agent.listeners[event.id](event.rows)
                elif event.type == "INPUT" and event.is_binary:
                    self.transfers.take(event.rows)
                elif event.type == "INPUT":
                    for row in event.rows:
                        self.handle(row)
            if is_asked:  # last, so that a new router hears of all that its predecessor sent
                self.register()

    async def stop(self, watch: asyncio.Task[None]) -> None:
        """Lets actions clean up. Their results are not sent: to the router, these steps were interrupted."""
        self.ready = False
        tasks = [watch, *self.previews, *(attempt.task for attempt in self.attempts.values() if attempt.task)]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=_CANCEL_SECONDS)

    async def watch(self, setup: Setup | None, check: Setup | None) -> None:
        prepared, told = False, ""
        while True:
            error = None
            try:
                if self.agent.info.uses_workspace:
                    await tend_ledger(self.remote)
                step = check if prepared else setup
                if step:
                    await step()
            except Exception as failure:
                error = redact(describe(failure))
            prepared = error is None
            self.agent.info.error = error
            self.agent.info.revision = self.definition.revision()
            current = self.agent.descriptor().row()  # a check may also change the actions
            if current != told:
                told = current
                self.ready = True
                self.register()
            await asyncio.sleep(_CHECK_SECONDS)
            self.stuck = [thread for thread in self.stuck if not thread.done()]
            if self.stuck and not self.attempts:
                print("An action ignored its timeout. Exiting so that dora restarts it.", flush=True)
                os._exit(1)

    def register(self) -> None:
        """Also repeats all that the router has not answered, since it may have restarted."""
        if not self.ready:
            return
        descriptor = self.agent.descriptor().model_dump(mode="json")
        if self.remote:  # the caller's variables describe another machine, and must not travel
            descriptor["uses_environment"] = False
        shown = redact_value(descriptor, names={self.agent.info.id, *self.agent.handlers})
        self.link.send(f"register_{self.node}", [to_json(shown | {"holding": list(self.attempts)}).decode()])
        self.transfers.repeat()
        for attempt in self.attempts.values():
            self.send_calls(attempt)
            if attempt.result:
                self.outbox.put(attempt.result)
            else:
                for row, _ in attempt.requests.values():
                    self.outbox.put(row)

    def handle(self, row: Any) -> None:
        try:
            message = FlowMessage.model_validate_json(row)
        except ValidationError as error:
            print(f"Ignored a malformed message: {error}", file=sys.stderr)
            return
        learn(message.secrets)
        if message.kind == "ack":
            for run, step, number in message.input:
                self.attempts.pop((run, step, number), None)
            return
        if message.kind == "preview":
            task = self.loop.create_task(self.with_files(self.answer_preview, message, row))
            self.previews.add(task)
            task.add_done_callback(self.previews.discard)
            return
        if message.kind == "check":
            if message.ref not in self.checks:
                self.checks[message.ref] = self.loop.create_task(self.answer_check(message))
            return
        key = _key(message)
        attempt = self.attempts.get(key)
        if attempt is None:
            # A step that was meant for this process's predecessor may already have run there.
            if message.kind == "step" and message.incarnation in ("", self.agent.info.incarnation):
                attempt = self.attempts[key] = _Attempt()
                attempt.task = self.loop.create_task(self.with_files(self.run, message, row, attempt))
        elif message.kind == "cancel" and attempt.task and not attempt.cancelled:
            attempt.cancelled = message.error or "cancelled"
            self.loop.call_soon(attempt.task.cancel)  # after the task's first turn, so that it reports
        elif message.kind == "model_call":
            attempt.calls.pop(message.ref, None)
        elif message.kind == "reply" and (request := attempt.requests.get(message.ref)):
            with suppress(asyncio.InvalidStateError):
                request[1].set_result(message)

    async def with_files(
        self, work: Callable[..., Awaitable[None]], message: FlowMessage, *more: Any
    ) -> None:
        with self.transfers.step_of(message.workflow_id):
            await work(message, *more)

    async def run(self, message: FlowMessage, row: str, attempt: _Attempt) -> None:
        context = handler = result = error = stamper = stamp = None
        retryable, is_outdated, where = True, False, ""
        running_step.set(message.context)
        try:
            await self.transfers.fetch(message.workflow_id, row)
            replayed = await replay(message, self)
            if message.context and message.context.approved and not replayed:
                (await self.current_preview(message)).require_approved()
            handler, arguments = (replayed, {}) if replayed else self.agent.select(message.input)
            if handler.wants_context or message.tracked:
                context = Context(message, self, partial(self.on_loop, self.keep_call, _key(message)))
            if context and message.tracked:
                stamper = await self.tracking.begin(message.tracked, message.input, context)
            if handler.blocking:
                attempt.thread = self.threads.submit(copy_context().run, handler.call, arguments, context)
                result = await asyncio.wrap_future(attempt.thread)
            else:
                result = await handler.call(arguments, context)
            if context and stamper:
                stamp = await self.tracking.finish(stamper, context, result, attempt.asked_unseen)
        except asyncio.CancelledError:
            error = attempt.cancelled or "cancelled"
            result = context.partial if context else None
            retryable = self.abandon(attempt, handler)
        except OutdatedError:
            is_outdated = True
        except StepError as failure:
            error, result, retryable = str(failure), failure.result, failure.retryable
        except (Exception, SystemExit) as failure:
            error, retryable = _explain(failure), not isinstance(failure, InputError)
            where = "" if isinstance(failure, SwitchboardError) else authors_traceback(failure)
        report = context.outcome if context else None
        if where or not retryable:
            report = report.model_copy() if report else Report()
            report.retryable &= retryable
            report.traceback = where
        answer: Kind = "preview" if is_outdated else "step"
        attempt.result = await self.handed_over(_key(message), result, error, report, answer, stamp)
        attempt.task = None
        for kind, redactor in attempt.redactors.items():
            self.texts.setdefault((_key(message), kind), []).append(redactor.flush())
        self.send_texts()
        self.send_calls(attempt)  # again, in case the router has died: the result may end the run
        self.outbox.put(attempt.result)

    async def handed_over(
        self, key: Key, result: Any, error: str | None, report: Report | None, kind: Kind, stamp: Stamp | None
    ) -> str:
        """A result's row, once the router has the files in it."""
        try:
            with becoming_json():
                has_files = has_content(result)
            if has_files:
                result = await asyncio.to_thread(with_references, result)
            row = _result_row(key, result, error, report, stamp, kind=kind)
            await self.transfers.deliver(key[0], row)
            return row
        except (Exception, asyncio.CancelledError) as failure:
            unkept = f"The result's files cannot be kept: {describe(failure)}"
            cause = self.attempts[key].cancelled or (str(failure) if type(failure) is StepError else unkept)
            final = (report or Report()).model_copy(update={"retryable": False})  # the action has run
            return _result_row(key, None, error or cause, final, kind=kind)

    async def answer_preview(self, message: FlowMessage, row: str) -> None:
        result = error = None
        try:
            await self.transfers.fetch(message.workflow_id, row)
            handler, arguments = self.agent.select(message.input)
            result = await preview(handler, arguments, message, self, self.threads)
        except (Exception, SystemExit) as failure:
            error = redact(_explain(failure))
        self.outbox.put(_result_row(_key(message), result, error, None, kind="preview", ref=message.ref))

    async def answer_check(self, message: FlowMessage) -> None:
        findings = error = None
        try:
            findings = await self.tracking.check(message)
        except Exception as failure:
            error = redact(_explain(failure))
        del self.checks[message.ref]
        self.outbox.put(_result_row(_key(message), findings, error, None, kind="check", ref=message.ref))

    async def current_preview(self, step: FlowMessage) -> Preview:
        try:
            return await preview(*self.agent.select(step.input), step, self, self.threads)
        except (Exception, SystemExit):  # the approver was told why, if it failed then too
            return UNSHOWN

    def abandon(self, attempt: _Attempt, handler: Handler | None) -> bool:
        """A thread cannot be stopped. Returns whether another attempt is safe beside it."""
        if attempt.thread is None or attempt.thread.done():
            return True
        self.stuck.append(attempt.thread)
        return handler is not None and handler.action.risk == "read"

    def say(self, step: FlowMessage, kind: Kind, text: str) -> None:
        key = _key(step)
        attempt = self.attempts.get(key)
        if attempt is None:
            return
        if kind == "progress" and attempt.said > limits.PROGRESS_CHARS:
            if (now := time.monotonic()) - attempt.beat > _BEAT_SECONDS:  # it still holds off the timeout
                attempt.beat = now
                self.on_loop(self.outbox.put, _row(key, kind="progress"))
            return
        if kind == "progress":
            room = limits.PROGRESS_CHARS - attempt.said
            attempt.said += len(text)
            text = text if len(text) <= room else f"{text[:room]}\n[live output stops here]\n"
        self.on_loop(self.gather, key, kind, text)

    def on_loop(self, function: Callable[..., None], *arguments: Any) -> None:
        if threading.get_ident() == self.thread:
            function(*arguments)
        else:
            self.loop.call_soon_threadsafe(function, *arguments)

    def keep_call(self, key: Key, call: ModelCall) -> None:
        if (attempt := self.attempts.get(key)) is None:
            return
        packed = pack(call, attempt.parts)
        ref = packed.call.id
        row = _row(key, kind="model_call", ref=ref, input=packed)
        if limits.oversize(row):  # it still counts
            attempt.parts.clear()
            row = _row(key, kind="model_call", ref=ref, input=packed.model_copy(update={"parts": []}))
        attempt.calls[ref] = row
        self.outgoing_calls.add(ref)
        self.outbox.put(row)

    def send_calls(self, attempt: _Attempt) -> None:
        for ref, row in attempt.calls.items():
            if ref not in self.outgoing_calls:
                self.outgoing_calls.add(ref)
                self.outbox.put(row)

    def gather(self, key: Key, kind: Kind, text: str) -> None:
        if (attempt := self.attempts.get(key)) is None:
            return
        if not self.texts:
            self.loop.call_later(_GATHER_SECONDS, self.send_texts)
        redactor = attempt.redactors.setdefault(kind, StreamRedactor())
        self.texts.setdefault((key, kind), []).append(redactor.feed(text))

    def send_texts(self) -> None:
        texts, self.texts = self.texts, {}
        for (key, kind), pieces in texts.items():
            if text := "".join(pieces):
                self.outbox.put(_row(key, kind=kind, result=well_formed(text)))

    async def request(self, step: FlowMessage, kind: Kind, ref: str, payload: Any) -> FlowMessage:
        """An approval names the state that was shown. If that has passed by now, the agent asks again."""
        reply = await self.exchange(step, kind, ref, payload)
        if kind != "ask" or "risk" not in payload or reply.result is None or step.context is None:
            return reply
        step.context.approved = reply.result
        if (await self.current_preview(step)).is_covered_by(reply.result):
            return reply
        return await self.request(step, kind, f"{ref}a", payload)

    async def exchange(self, step: FlowMessage, kind: Kind, ref: str, payload: Any) -> FlowMessage:
        attempt = self.attempts[_key(step)]
        attempt.asked_unseen |= kind == "unseen"
        requests = attempt.requests
        reply: asyncio.Future[FlowMessage] = self.loop.create_future()
        row = _row(_key(step), kind=kind, ref=ref, input=payload)
        await self.transfers.deliver(step.workflow_id, row)
        requests[ref] = row, reply
        self.send_texts()
        self.outbox.put(row)
        try:
            answer = await reply
        finally:
            del requests[ref]
        if kind == "call":
            await self.transfers.fetch(step.workflow_id, to_json(answer.result).decode())
        return answer

    def deliver(self, rows: list[str]) -> None:
        self.outgoing_calls.clear()
        if self.ready:
            self.link.send(f"result_{self.node}", rows)


def _explain(failure: BaseException) -> str:
    """One line for the router. The traceback of an error that nobody meant goes to the node's log."""
    if not isinstance(failure, SwitchboardError):
        print(redact("".join(traceback.format_exception(failure))), file=sys.stderr)
    return describe(failure)


def _key(message: FlowMessage) -> Key:
    return message.workflow_id, message.step_id or "", message.attempt or 0


def _row(key: Key, **fields: Any) -> str:
    return control_row(workflow_id=key[0], step_id=key[1], attempt=key[2], **fields)


def _result_row(
    key: Key, result: Any, error: str | None, report: Report | None, stamp: Stamp | None = None, **fields: str
) -> str:
    if error:
        error = well_formed(error)
    stamped = {"stamp": stamp} if stamp else {}
    try:
        return sendable(lambda: _row(key, result=result, error=error, report=report, **stamped, **fields))
    except StepError as problem:
        return _row(key, error=str(problem), report=Report(retryable=False), **fields)
