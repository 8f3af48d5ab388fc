from types import SimpleNamespace

import pytest

from switchboard.common.protocol import events as e
from switchboard.common.protocol.calls import pack
from switchboard.common.protocol.messages import ModelCall, Report, WorkflowLog
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.nodes.observers.traces import export
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run


def spans_of(*events):
    sdk = pytest.importorskip("opentelemetry.sdk.trace")
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    logs, exporter, provider = [], InMemorySpanExporter(), sdk.TracerProvider()
    ports = SimpleNamespace(now=lambda: 1.0, record=lambda _run, _event, log: logs.append(log))
    scheduler = Scheduler(Run("run"), ports)
    scheduler.accept(RunSpec(), [Step(id="write", agent="writer")])
    for event in events:
        scheduler.emit(event)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    export(provider.get_tracer("test"), [WorkflowLog(**log) for log in logs])
    return {span.name: span for span in exporter.get_finished_spans()}


def test_each_call_has_a_span_with_its_model_and_tokens_and_no_content():
    content = {"messages": [{"role": "user", "content": "private"}], "reply": "private"}
    good = ModelCall(model="big", provider="gemini", prompt_tokens=7, completion_tokens=2, **content)
    bad = ModelCall(model="down", error="Refused: private", **content)
    spans = spans_of(
        e.Started("write", {}, 1, "read", "writer", ""),
        *(e.Called(pack(call, set()).call, "write", 1) for call in (bad, good)),
        e.Completed("write", report=Report(usage=good.usage, counted=good.usage)),
        e.Finished("succeeded"),
    )
    call = spans["chat big"]
    assert (call.kind.name, call.parent.span_id) == ("CLIENT", spans["step write"].context.span_id)
    assert {name: value for name, value in call.attributes.items() if name.startswith("gen_ai")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "gcp.gemini",
        "gen_ai.request.model": "big",
        "gen_ai.usage.input_tokens": 7,
        "gen_ai.usage.output_tokens": 2,
    }
    assert not spans["chat down"].status.is_ok
    assert [spans[name].attributes["gen_ai.usage.input_tokens"] for name in ("run", "step write")] == [7, 7]
    assert not any("private" in span.to_json() for span in spans.values())
