"""Files into and out of runs. A browser shows a download only if its content is a plain picture."""

import asyncio
import hmac
import secrets
from functools import cache
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import Field
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response

from switchboard.common.errors import InputError
from switchboard.common.files import kinds
from switchboard.common.files.store import MissingContentError, Store
from switchboard.common.paths import state_dir, write_atomic
from switchboard.common.protocol.commands import Attachment
from switchboard.common.values import uploads
from switchboard.common.values.references import HASH, Reference
from switchboard.nodes.client.operations import Operations
from switchboard.nodes.client.routes import service_of

UPLOADS = "/api/files"
Name = Annotated[str, Field(max_length=1000, description="The file's name.")]

_BYTES: dict[str, Any] = {"content": {kinds.UNKNOWN: {"schema": {"type": "string", "format": "binary"}}}}
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
}

file_routes = Operations()


@file_routes.post(UPLOADS, response_model=Attachment, openapi_extra={"requestBody": _BYTES})
async def upload_file(request: Request, name: Name = "") -> Reference:
    """The body is the file. The reference in the answer goes into a run's `attachments`, within a day."""
    if request.headers.get("content-type", "").startswith("multipart/form-data"):
        raise InputError("Send the file itself as the body, as `curl --data-binary @FILE` does.", status=415)
    try:
        store = await asyncio.to_thread(uploads.new_shelf, service_of(request).project)
        with store.draft() as draft:
            async for chunk in request.stream():
                draft.write(chunk)
            content = await asyncio.to_thread(draft.keep)
    except ClientDisconnect:
        raise InputError("body: the connection closed before its end.") from None
    except OSError as error:
        raise InputError(f"The file cannot be stored: {error.strerror}.", status=507) from None
    return uploads.described(store, content, name)


@file_routes.get("/api/runs/{run}/files/{sha256}", response_class=Response, responses={200: _BYTES})
async def download_file(request: Request, run: str, sha256: str, name: Name = "") -> Response:
    """A file that the run holds, by the `$file` of its reference."""
    service = service_of(request)
    return _download(Store(service.history.find(run), service.project).path(sha256), name)


@file_routes.get("/files/{run}/{sha256}/{key}/{name}", include_in_schema=False)
async def linked_file(request: Request, run: str, sha256: str, key: str, name: str) -> Response:
    project = service_of(request).project
    if not hmac.compare_digest(key.encode(), _key(project, run, sha256).encode()):
        raise MissingContentError("There is no such file.")
    return _download(Store(run, project).path(sha256), name)


def link_to(project: Path, run: str, reference: Reference) -> str:
    """A path that opens this one file without a token, as a chat app's page must."""
    sha256, name = reference[HASH], quote(kinds.plain_name(reference["name"]), safe="")
    return f"/files/{run}/{sha256}/{_key(project, run, sha256)}/{name}"


def _download(path: Path, name: str) -> Response:
    with path.open("rb") as file:
        picture = kinds.picture_type(file.read(kinds.HEAD_BYTES))
    is_shown = picture in kinds.WEB_PICTURES
    return FileResponse(
        path,
        headers=_HEADERS,
        media_type=picture if is_shown else kinds.UNKNOWN,
        filename=kinds.plain_name(name, picture),
        content_disposition_type="inline" if is_shown else "attachment",
    )


def _key(project: Path, run: str, sha256: str) -> str:
    return hmac.new(_secret(project), f"{run}/{sha256}".encode(errors="replace"), "sha256").hexdigest()[:32]


@cache
def _secret(project: Path) -> bytes:
    """It is kept, so that the links in a chat outlast a restart."""
    file = state_dir(project) / "links.key"
    if not file.exists():
        write_atomic(file, secrets.token_bytes(32))
    return file.read_bytes()
