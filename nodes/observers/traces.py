"""The traces node: exports each run that ends as OpenTelemetry spans. No input or result is in them."""

import os
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import Field

from switchboard.common import limits
from switchboard.common.config.settings import Settings, load_config
from switchboard.common.errors import InputError
from switchboard.common.link import connect
from switchboard.common.paths import project_dir
from switchboard.common.protocol import events as e
from switchboard.common.protocol.calls import KeptCall
from switchboard.common.protocol.messages import Usage, WorkflowLog
from switchboard.common.text import one_line
from switchboard.nodes.observers.feed import Batch, observe
from switchboard.router.journal.reader import History
from switchboard.router.run.state import Run

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Span, Tracer

# Where OpenTelemetry's conventions have another name for a provider than [llm] has.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "openai-responses": "openai",
    "xai": "x_ai",
}


class TraceSettings(Settings):
    endpoint: str = ""  # by default, as the OTEL_EXPORTER_OTLP_* variables say
    headers: dict[str, str] = Field(default_factory=dict)


def main() -> None:
    link = connect()
    try:
        provider = _provider(load_config().section("traces", TraceSettings))
    except (ImportError, InputError) as error:
        fix = " Install dora-switchboard[traces]." if isinstance(error, ImportError) else ""
        print(f"No traces are exported: {error}.{fix}", flush=True)
        for _ in link:  # exiting would only have dora start this node again
            pass
        return
    observe(link, "traces", partial(_handle, provider.get_tracer("switchboard"), History(project_dir())))
    provider.shutdown()


def _provider(settings: TraceSettings) -> "TracerProvider":
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    url = settings.endpoint and settings.endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    exporter = OTLPSpanExporter(endpoint=url or None, headers=settings.headers or None)
    name = os.environ.get("OTEL_SERVICE_NAME", "switchboard")
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(exporter, 2 * limits.STEPS, schedule_delay_millis=500))
    return provider


def _handle(tracer: "Tracer", history: History, batch: Batch) -> None:
    for log in map(WorkflowLog.model_validate_json, batch):
        if log.status == e.Finished.name and (events := history.events(log.workflow_id)[: log.seq]):
            export(tracer, events)


def export(tracer: "Tracer", logs: list[WorkflowLog]) -> None:
    """Exports a run's last try. What came before a retry has been exported as a trace of its own."""
    first = max(i for i, log in enumerate(logs) if log.status in (e.Accepted.name, e.Reopened.name))
    trace = _Trace(tracer, Run(logs[0].workflow_id, logs), logs[first].time)
    for log in logs[first:]:
        trace.take(e.event_of(log), log.node_id, log.time)


@dataclass
class _Part:
    """A span that has not ended."""

    span: "Span"
    usage: Usage = field(default_factory=Usage)


class _Trace:
    """A span for the run, each attempt at a step and each phase of the router, and in those one per call."""

    def __init__(self, tracer: "Tracer", run: Run, time: float) -> None:
        self._tracer = tracer
        self._run = run
        self._root = _Part(self._start(f"run {run.spec.name}".strip(), None, time, {}))
        self._steps: dict[str | None, _Part] = {}
        self._phases: dict[str | None, _Part] = {}  # by step

    def take(self, event: e.Event, agent: str, time: float) -> None:
        match event:
            case e.Started() | e.Expanded():
                attempt = {"switchboard.attempt": event.attempt} if isinstance(event, e.Started) else {}
                attributes = {"switchboard.agent": agent, **attempt}
                self._open(self._steps, event.step_id, f"step {event.step_id}", time, attributes)
            case e.Thinking():
                attributes = {"switchboard.agent": agent}
                self._open(self._phases, event.step_id, f"model {event.phase}", time, attributes)
            case e.Called():
                parts = self._phases if event.attempt is None else self._steps
                self._add_call(event.call, parts.get(event.step_id, self._root))
            case e.Thought() if part := self._phases.pop(event.step_id, None):
                if not part.usage.calls:  # version 0.1 kept no calls
                    self._count(part, event.usage)
                _end(part, time, "failed" if event.failed else event.name, event.message)
            case e.Completed() | e.Failed() | e.Skipped() | e.Cancelled() if part := self._steps.pop(
                event.step_id, None
            ):
                if event.report and event.report.usage:
                    self._count(part, event.report.usage.beyond(event.report.counted))
                _end(part, time, event.name, event.message)
            case e.Finished():
                for part in [*self._phases.values(), *self._steps.values()]:
                    _end(part, time, "cancelled", "")
                _end(self._root, time, event.status, event.message)

    def _open(
        self, parts: dict[str | None, _Part], step: str | None, name: str, time: float, own: dict[str, Any]
    ) -> None:
        if step not in parts:
            state = self._run.steps.get(step or "")
            parent = self._steps.get(state.parent.step.id) if state and state.parent else None
            parts[step] = _Part(self._start(name, parent or self._root, time, own))

    def _add_call(self, call: KeptCall, parent: _Part) -> None:
        from opentelemetry.trace import SpanKind, StatusCode

        known = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _PROVIDERS.get(call.provider, call.provider),
            "gen_ai.request.model": call.model,
            "gen_ai.usage.cache_read.input_tokens": call.cached_tokens,
            "switchboard.phase": call.phase,
        }
        attributes = {name: value for name, value in known.items() if value} | _tokens(call.usage)
        if call.cost is not None:
            attributes["switchboard.cost"] = call.cost
        span = self._start(
            f"chat {call.model}".strip(), parent, call.started, attributes, kind=SpanKind.CLIENT
        )
        if call.error is not None:  # a provider's own words may quote the prompt
            span.set_attribute("error.type", "_OTHER")
            span.set_status(StatusCode.ERROR)
        span.end(_nanos(call.started + call.seconds))
        self._count(parent, call.usage)

    def _count(self, part: _Part, usage: Usage) -> None:
        part.usage.add(usage)
        if part is not self._root:
            self._root.usage.add(usage)

    def _start(
        self, name: str, parent: _Part | None, time: float, own: dict[str, Any], **more: Any
    ) -> "Span":
        from opentelemetry.trace import set_span_in_context

        context = set_span_in_context(parent.span) if parent else None
        attributes = {"switchboard.run.id": self._run.id} | own
        return self._tracer.start_span(name, context, attributes=attributes, start_time=_nanos(time), **more)


def _end(part: _Part, time: float, status: str, message: str) -> None:
    from opentelemetry.trace import StatusCode

    part.span.set_attributes({"switchboard.status": status} | _tokens(part.usage))
    if status == "failed":
        part.span.set_status(StatusCode.ERROR, one_line(message, 300))
    part.span.end(_nanos(time))


def _tokens(usage: Usage) -> dict[str, Any]:
    if not usage.total_tokens:
        return {}
    return {
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.completion_tokens,
    }


def _nanos(time: float) -> int:
    return int(time * 1e9)
