"""The HTTP API: a thin view of the service."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic_core import to_json
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from typing_extensions import TypedDict

from switchboard.common.errors import InputError
from switchboard.common.protocol import commands as c
from switchboard.common.protocol.messages import NodeDescriptor, WorkflowLog
from switchboard.common.protocol.views import (
    CallView,
    Checked,
    DryRunView,
    InboxItem,
    ListedStatus,
    Preference,
    RunSummary,
    RunView,
    Status,
)
from switchboard.nodes.client.operations import BuiltBy, Header, Operations
from switchboard.nodes.client.service import Service, as_json
from switchboard.router.journal.search import Search
from switchboard.router.journal.views import inbox_items

Wait = Annotated[float, Field(ge=0, le=86_400, description="Seconds to wait for the run to end or to wait.")]
Key = Annotated[str, Header("Idempotency-Key"), Field(description="A repeated key is acted on once.")]
After = Annotated[int | None, Header("Last-Event-ID"), Field(ge=0, lt=1 << 62)]
AUTHOR = "switchboard.author"  # in the scope: whose token the request has
_STREAM: dict[str, Any] = {
    "response_class": EventSourceResponse,
    "responses": {200: {"model": WorkflowLog, "description": "One WorkflowLog as each event's data."}},
}


class Problem(TypedDict):
    detail: str
    line: int | None
    param: str | None


class Source(TypedDict):
    source: str


class Output(TypedDict):
    text: str


class Pruned(TypedDict):
    runs: int


api = Operations("/api")


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def reply_with(value: Any) -> Response:
    """A view is built to its type already, so it is not validated again."""
    data = value if isinstance(value, bytes) else as_json(value)
    return Response(data, media_type="application/json")


def problem(error: InputError) -> Problem:
    return {"detail": str(error), "line": error.line, "param": error.param}


def refusal(error: InputError) -> Response:
    return Response(to_json(problem(error)), error.status, media_type="application/json")


async def _search(
    q: str = "",
    status: ListedStatus = "",
    mode: c.Mode | Literal[""] = "",
    since: float = 0,
    until: float = 0,
    before: str = "",
) -> Search:
    return Search(q, status, mode, since, until, before)


Searched = Annotated[Search, BuiltBy(_search)]
Limit = Annotated[int, Field(ge=1, le=100_000)]


def _command_id(key: str) -> str:
    return c.digest(key) if key else ""


@api.post("/runs", response_model=RunView)
async def start_run(request: Request, body: c.StartBody, wait: Wait = 0, key: Key = "") -> Response:
    return reply_with(await service_of(request).act_json("start", body, wait, key))


@api.get("/runs")
async def list_runs(request: Request, search: Searched, limit: Limit = 100) -> list[RunSummary]:
    return service_of(request).history.runs(search, limit)


@api.get("/runs/{run}", response_model=RunView)
async def get_run(request: Request, run: str, wait: Wait = 0) -> Response:
    return reply_with(await service_of(request).run(run, wait))


@api.get(
    "/runs/{run}/answer",
    response_class=Response,
    responses={200: {"content": {"application/json": {"schema": {}}, "application/octet-stream": {}}}},
)
async def exact_answer(request: Request, run: str) -> Response:
    """The answer as data, with nothing hidden: as JSON or, where the run says `inexact`, as bytes."""
    answer = service_of(request).exact_answer(run)
    if isinstance(answer, Path):
        return FileResponse(answer, media_type="application/octet-stream")
    return reply_with(answer)


@api.get("/runs/{run}/results", response_model=dict[str, Any])
async def exact_results(request: Request, run: str) -> Response:
    """Each step's result by its id, as data, with nothing hidden."""
    return reply_with(service_of(request).exact_results(run))


@api.get("/runs/{run}/events", **_STREAM)
async def run_events(request: Request, run: str, after: After = None) -> EventSourceResponse:
    service = service_of(request)
    pages = service.events(service.history.find(run), after or 0)
    return EventSourceResponse(b"".join(_frame(event, event.seq) for event in page) async for page in pages)


@api.get("/events", **_STREAM)
async def all_events(request: Request, after: After = None) -> EventSourceResponse:
    service = service_of(request)
    offset = service.history.last_offset() if after is None else after

    async def frames() -> AsyncIterator[bytes]:
        yield b": connected\n\n"
        async for event in service.changes(offset):
            yield _frame(event, event.offset)

    return EventSourceResponse(frames())


def _frame(event: WorkflowLog, id: int) -> bytes:
    return f"id: {id}\n{event_data(event.row())}".encode()


def event_data(row: str) -> str:
    # JSON may hold these raw, and some readers take them for line ends.
    row = row.replace("\u2028", r"\u2028").replace("\u2029", r"\u2029").replace("\x85", r"\u0085")
    return f"data: {row}\n\n"


@api.get("/runs/{run}/calls", response_model=list[CallView])
async def model_calls(request: Request, run: str) -> Response:
    return reply_with(service_of(request).history.calls(run))


@api.get("/runs/{run}/pipeline")
async def run_as_pipeline(request: Request, run: str) -> Source:
    return {"source": service_of(request).history.pipeline(run)}


@api.get("/runs/{run}/steps/{step}/output")
async def step_output(request: Request, run: str, step: str) -> Output:
    return {"text": service_of(request).history.output(run, step)}


@api.post("/runs/{run}/cancel", response_model=RunView)
async def cancel(request: Request, run: str, wait: Wait = 0, key: Key = "") -> Response:
    return reply_with(await service_of(request).act_json("cancel", None, wait, key, run=run))


@api.post("/runs/{run}/retry", response_model=RunView)
async def retry(
    request: Request, run: str, body: c.RetryBody | None = None, wait: Wait = 0, key: Key = ""
) -> Response:
    return reply_with(await service_of(request).act_json("retry", body, wait, key, run=run))


@api.post("/runs/{run}/approve", response_model=RunView)
@api.post("/runs/{run}/steps/{step}/approve", response_model=RunView)
async def approve(
    request: Request,
    run: str,
    step: str | None = None,
    body: c.ApproveBody | None = None,
    wait: Wait = 0,
    key: Key = "",
) -> Response:
    return reply_with(await service_of(request).act_json("approve", body, wait, key, run=run, step=step))


@api.post("/runs/{run}/reject", response_model=RunView)
@api.post("/runs/{run}/steps/{step}/reject", response_model=RunView)
async def reject(
    request: Request,
    run: str,
    step: str | None = None,
    body: c.RejectBody | None = None,
    wait: Wait = 0,
    key: Key = "",
) -> Response:
    return reply_with(await service_of(request).act_json("reject", body, wait, key, run=run, step=step))


@api.post("/runs/{run}/reply", response_model=RunView)
@api.post("/runs/{run}/steps/{step}/reply", response_model=RunView)
async def reply(
    request: Request, run: str, body: c.ReplyBody, step: str | None = None, wait: Wait = 0, key: Key = ""
) -> Response:
    return reply_with(await service_of(request).act_json("reply", body, wait, key, run=run, step=step))


@api.post("/runs/{run}/feedback", response_model=list[Preference])
async def feedback(request: Request, run: str, body: c.FeedbackBody, key: Key = "") -> Any:
    return await service_of(request).command("feedback", id=_command_id(key), run=run, **dict(body))


@api.get("/inbox")
async def inbox(request: Request) -> list[InboxItem]:
    history = service_of(request).history
    runs = map(history.fold, history.open_runs(waited=True))
    return [item for run in runs for item in inbox_items(run)]


@api.post("/pipelines/check", response_model=Checked)
async def check_pipeline(request: Request, body: c.PipelineBody) -> Response:
    return reply_with(await service_of(request).command("check", **dict(body)))


@api.post("/pipelines/dry-run", response_model=DryRunView)
async def dry_run(request: Request, body: c.StartBody) -> Response:
    """What `POST /api/runs` would run with this body, and why. It reads the steps' files."""
    return reply_with(await service_of(request).dry_run(body))


@api.get("/pipelines/schema")
async def pipeline_schema() -> dict[str, Any]:
    from switchboard.router.plan.file import PipelineFile

    return PipelineFile.model_json_schema()


@api.get("/agents", response_model=list[NodeDescriptor])
async def agents(request: Request) -> Response:
    return reply_with(await service_of(request).command("agents"))


@api.get("/status", response_model=Status)
async def status(request: Request) -> Any:
    return await service_of(request).status()


@api.post("/pause", response_model=Status)
async def pause(request: Request) -> Any:
    return await service_of(request).command("pause")


@api.post("/resume", response_model=Status)
async def resume(request: Request) -> Any:
    return await service_of(request).command("resume")


@api.post("/prune", response_model=Pruned)
async def prune(request: Request, days: Annotated[float, Field(ge=0, le=1e6)]) -> Any:
    return await service_of(request).command("prune", days=days)


@api.get("/preferences", response_model=list[Preference])
async def preferences(request: Request) -> Any:
    return await service_of(request).command("preferences")


@api.post("/preferences", response_model=list[Preference])
async def prefer(request: Request, body: c.PreferenceBody, key: Key = "") -> Any:
    return await service_of(request).command("prefer", id=_command_id(key), **dict(body))


@api.delete("/preferences/{preference}", response_model=list[Preference])
async def forget(request: Request, preference: int, key: Key = "") -> Any:
    return await service_of(request).command("forget", id=_command_id(key), preference=preference)
