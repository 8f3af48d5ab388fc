"""The workbench's page, and the public calls that only it needs."""

import asyncio
import time
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from typing_extensions import TypedDict

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import Body, EditBody, PipelineBody, Rating
from switchboard.common.protocol.views import Checked, Diff, RunSummary
from switchboard.nodes.client.operations import BuiltBy, Operations
from switchboard.nodes.client.routes import Limit, Problem, Searched, problem, service_of
from switchboard.nodes.client.workbench import pipeline_files
from switchboard.nodes.client.workbench.markdown import to_html
from switchboard.nodes.client.workbench.pipeline_files import PipelineEntry, PipelineFile
from switchboard.nodes.client.workbench.spreadsheet import to_csv
from switchboard.router.journal.insights import Insights, insights
from switchboard.router.journal.timeline import Timeline, timeline

_FILES = StaticFiles(directory=Path(__file__).with_name("static"))
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types markdown"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class MarkdownBody(Body):
    text: str = Field(max_length=limits.QUERY_CHARS)


class SaveBody(Body):
    path: str = Field(min_length=1, description="Inside the project. `.yaml` is added to a bare name.")
    source: str = Field(min_length=1)
    version: str | None = Field(None, description="Of the file to replace. Without it, the file must be new.")


class Html(TypedDict):
    html: str


class Review(TypedDict):
    checked: Checked | None
    problem: Problem | None
    params: dict[str, Any] | None  # as declared, even if the pipeline is not valid; null if it is not YAML


class Found(TypedDict):
    count: int  # on all pages
    runs: list[RunSummary]


class Rated(TypedDict):
    rating: Rating | None


workbench = Operations()


@workbench.get("/", include_in_schema=False)
@workbench.get("/static/{name:path}", include_in_schema=False)
async def page(request: Request, name: str = "index.html") -> Response:
    response = await _FILES.get_response(name, request.scope)
    response.headers.update(_HEADERS)
    return response


@workbench.post("/api/markdown")
def render_markdown(body: MarkdownBody) -> Html:
    return {"html": to_html(body.text)}


@workbench.get("/api/runs/{run}/steps/{step}/diff")
async def step_diff(request: Request, run: str, step: str) -> Diff:
    preview: Diff = await service_of(request).command("preview", run=run, step=step)
    return preview


@workbench.post("/api/runs/{run}/steps/{step}/diff")
async def edited_step_diff(request: Request, run: str, step: str, body: EditBody) -> Diff:
    """What the step would change with another input. Nothing is approved."""
    preview: Diff = await service_of(request).command("preview", run=run, step=step, input=body.input)
    return preview


@workbench.get("/api/runs/{run}/timeline")
async def run_timeline(request: Request, run: str) -> Timeline:
    return timeline(service_of(request).history.fold(run), time.time())


@workbench.get("/api/runs/{run}/feedback")
async def run_rating(request: Request, run: str) -> Rated:
    return {"rating": service_of(request).history.rating(run)}


@workbench.get("/api/history")
async def search_history(request: Request, search: Searched, limit: Limit = 100) -> Found:
    """As `/api/runs`, with a count."""
    history = service_of(request).history
    return {"count": history.count(search._replace(before="")), "runs": history.runs(search, limit)}


@workbench.post("/api/pipelines/review")
async def review_pipeline(request: Request, body: PipelineBody) -> Review:
    """As `check`, for an editor, to which a mistake in the pipeline is an answer and not a failed call."""
    head = body.pipeline or await asyncio.to_thread(pipeline_files.top_level, body.source or "")
    declared = head.get("params") or {}
    params = declared if head and isinstance(declared, dict) else None
    try:
        return {
            "checked": await service_of(request).command("check", **dict(body)),
            "problem": None,
            "params": params,
        }
    except InputError as error:
        if error.status >= 500:
            raise
        return {"checked": None, "problem": problem(error), "params": params}


@workbench.get("/api/pipelines/files")
def list_pipeline_files(request: Request) -> list[PipelineEntry]:
    return pipeline_files.list_files(service_of(request).project)


@workbench.get("/api/pipelines/file")
def open_pipeline_file(request: Request, path: str) -> PipelineFile:
    return pipeline_files.open_file(service_of(request).project, path)


@workbench.put("/api/pipelines/file")
async def save_pipeline_file(request: Request, body: SaveBody) -> PipelineFile:
    # On the event loop, so that two saves cannot both find the same version.
    return pipeline_files.save_file(service_of(request).project, body.path, body.source, body.version)


@workbench.get("/api/insights")
async def get_insights(request: Request, timezone: str = "UTC") -> Insights:
    return insights(service_of(request).history, timezone)


@workbench.get("/api/export.json")
async def export_json(request: Request, search: Searched) -> list[RunSummary]:
    return service_of(request).history.runs(search, limit=-1)


@workbench.get(
    "/api/export.csv",
    response_class=Response,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
def export_csv(runs: Annotated[list[RunSummary], BuiltBy(export_json)]) -> Response:
    return Response(to_csv(runs), media_type="text/csv")
