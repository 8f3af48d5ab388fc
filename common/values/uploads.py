"""Files that a caller has handed over, until a run holds them."""

import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from switchboard.common.errors import InputError
from switchboard.common.files import kinds
from switchboard.common.files.store import Content, MissingContentError, Store, sweep
from switchboard.common.paths import STATE, project_dir
from switchboard.common.values.references import HASH, Reference, reference_to, references_in

if TYPE_CHECKING:  # the command line starts without pydantic
    from switchboard.common.protocol.commands import Attachment

_UPLOADS = ".uploads"  # no run has such an id. Each upload has a shelf, named for its time.
_KEPT_SECONDS = 86_400


def upload(project: Path, data: bytes | Iterable[bytes], name: str) -> Reference:
    store = new_shelf(project)
    return described(store, store.add(data), name)


def new_shelf(project: Path) -> Store:
    if forget_uploads(project, before=time.time() - _KEPT_SECONDS):
        sweep(project)
    return Store(_UPLOADS, project, shelf=str(time.time_ns()))


def described(store: Store, content: Content, name: str) -> Reference:
    with store.path(content.sha256).open("rb") as file:
        media_type = kinds.media_type_of(file.read(kinds.HEAD_BYTES), name)
    return reference_to(content.sha256, kinds.plain_name(name, media_type), media_type, content.size)


def references_of(attachments: "list[Attachment]") -> list[Reference]:
    return references_in([each.model_dump() for each in attachments])


def hand_over(attachments: "list[Attachment]", run: str) -> list[Reference]:
    """Has a run hold these uploads. Returns each once."""
    given = references_of(attachments)
    try:
        for reference, store in [(each, _find_upload(project_dir(), each)) for each in given]:
            store.share(reference[HASH], Store(run))
    except OSError as error:
        raise InputError(f"The run's files cannot be stored: {error.strerror}.", status=507) from None
    return given


def _find_upload(project: Path, reference: Reference) -> Store:
    for shelf in _shelves(project):
        if (store := Store(_UPLOADS, project, shelf.name)).holds(reference[HASH]):
            return store
    raise MissingContentError(
        f"attachments: '{kinds.plain_name(reference['name'])}' was not uploaded, or too long ago. "
        "Send it to POST /api/files first."
    )


def forget_uploads(project: Path, before: float) -> bool:
    """Returns whether there were any."""
    old = [shelf for shelf in _shelves(project) if int(shelf.name) / 1e9 < before]
    for shelf in old:
        shutil.rmtree(shelf, ignore_errors=True)
    return bool(old)


def _shelves(project: Path) -> list[Path]:
    """The newest first."""
    return sorted((project / STATE / "runs" / _UPLOADS).glob("[0-9]*"), reverse=True)
