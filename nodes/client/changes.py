"""The HTTP routes for what a run did to files, and for undoing that."""

import asyncio
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from switchboard.common.files.changes.ledger import Ledger
from switchboard.common.protocol.commands import UndoBody, digest
from switchboard.common.undo import RunChanges, Undone, changes_of
from switchboard.nodes.client.operations import Operations
from switchboard.nodes.client.routes import Key, api, reply_with, service_of

change_routes = Operations(api.prefix)


@change_routes.get("/runs/{run}/changes", response_model=RunChanges)
async def run_changes(request: Request, run: str) -> Response:
    """The run's net change to each file, and what an undo would do. `last` is the newest run."""
    service = service_of(request)
    id = service.history.find_or_last(run)
    logs = service.history.events(id)
    return reply_with(await asyncio.to_thread(changes_of, Ledger(service.project), id, logs))


@change_routes.post("/runs/{run}/undo", response_model=Undone)
async def undo(request: Request, run: str, body: UndoBody | None = None, key: Key = "") -> Any:
    """Puts back each file that the run changed, unless it has changed since."""
    service, version = service_of(request), body.version if body else None
    id = service.history.find_or_last(run)
    return await service.command("undo", id=key and digest(key), run=id, version=version)
