"""The traces node: exports each run that ends as OpenTelemetry spans. No input or result is in them."""

import os
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import Field

from switchboard.common import limits
from switchboard.common.config.settings import Settings, load_config
from switchboard.common.errors import InputError
from switchboard.common.link import connect
from switchboard.common.paths import project_dir
from switchboard.common.protocol.messages import Usage, WorkflowLog
from switchboard.common.text import one_line
from switchboard.nodes.observers.feed import Batch, observe
from switchboard.router.journal.reader import History
from switchboard.router.run.state import Run

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Span, Tracer

_ENDS = ("completed", "failed", "cancelled", "skipped", "thought")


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
        if log.status == "finished" and (events := history.events(log.workflow_id)[: log.seq]):
            export(tracer, events)


def export(tracer: "Tracer", events: list[WorkflowLog]) -> None:
    """A span for the run, for each attempt at a step, and for each of the router's model calls."""
    from opentelemetry.trace import set_span_in_context

    run = Run(events[0].workflow_id, events)
    # What came before a retry has been exported as a trace of its own.
    events = events[max(i for i, log in enumerate(events) if log.status in ("accepted", "reopened")) :]
    own = {"switchboard.run.id": run.id}
    root = tracer.start_span(f"run {run.spec.name}".strip(), attributes=own, start_time=_nanos(events[0]))
    spans: dict[tuple[str | None, bool], Span] = {}
    total = Usage()
    for log in events:
        key = (log.step_id, log.status in ("thinking", "thought"))
        if log.status in ("started", "expanded", "thinking") and key not in spans:
            state = run.steps.get(log.step_id or "")
            parent = spans.get((state.parent.step.id, False), root) if state and state.parent else root
            name = f"model {log.data['phase']}" if log.status == "thinking" else f"step {log.step_id}"
            attributes: dict[str, Any] = own | {"switchboard.agent": log.node_id}
            attributes |= {"switchboard.attempt": log.data["attempt"]} if "attempt" in log.data else {}
            context = set_span_in_context(parent)
            spans[key] = tracer.start_span(name, context, attributes=attributes, start_time=_nanos(log))
        elif log.status in _ENDS and key in spans:
            usage = Usage.model_validate(log.data.get("report", log.data).get("usage") or {})
            total.add(usage)
            _end(spans.pop(key), log, log.status, usage)
    for span in spans.values():
        _end(span, events[-1], "cancelled", Usage())
    _end(root, events[-1], run.status, total)


def _end(span: "Span", log: WorkflowLog, status: str, usage: Usage) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("switchboard.status", status)
    if usage.prompt_tokens or usage.completion_tokens:
        span.set_attribute("gen_ai.usage.input_tokens", usage.prompt_tokens)
        span.set_attribute("gen_ai.usage.output_tokens", usage.completion_tokens)
    if status == "failed":
        span.set_status(StatusCode.ERROR, one_line(log.message, 300))
    span.end(_nanos(log))


def _nanos(log: WorkflowLog) -> int:
    return int(log.time * 1e9)
