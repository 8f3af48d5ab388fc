"""Hands a run's content to agents that lack this disk, and takes theirs. Only pieces are in memory."""

import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass

from switchboard.common.errors import InputError
from switchboard.common.files.store import Draft, Store
from switchboard.common.link import Link
from switchboard.common.protocol.pieces import PIECE_BYTES, Piece
from switchboard.router.journal.writer import Journal

_IDLE_SECONDS = 120  # after which an unfinished upload is dropped


@dataclass
class _Upload:
    draft: Draft
    cleanup: ExitStack
    touched: float = 0


class Transfers:
    def __init__(self, link: Link, journal: Journal) -> None:
        self._link = link
        self._journal = journal
        self._uploads: dict[tuple[str, str], _Upload] = {}  # by run and hash

    def take(self, node: str, rows: list[bytes]) -> None:
        try:
            header, data = rows
            piece = Piece.model_validate_json(header)
        except ValueError:
            return print(f"{node} sent binary data that is no piece of a file.", file=sys.stderr, flush=True)
        sent = b""
        try:
            if not self._journal.has_run(piece.run):
                raise InputError(f"there is no run {piece.run}")
            if piece.op == "get":
                sent = _read(piece)
            else:
                self._write(piece, data)
        except (InputError, OSError) as error:
            piece.error = str(error)
        self._link.send_binary(node, piece.rows(sent))

    def drop_idle(self) -> None:
        for key, upload in list(self._uploads.items()):
            if time.monotonic() - upload.touched > _IDLE_SECONDS:
                self._uploads.pop(key).cleanup.close()

    def _write(self, piece: Piece, data: bytes) -> None:
        """Says in the piece what is wanted next, which after a restart is the start."""
        store, key = Store(piece.run), (piece.run, piece.sha256)
        if store.holds(piece.sha256):
            piece.done = True
            return
        if key not in self._uploads:
            cleanup = ExitStack()
            self._uploads[key] = _Upload(cleanup.enter_context(store.draft()), cleanup)
        upload = self._uploads.pop(key)
        draft = upload.draft
        with upload.cleanup:
            if piece.offset == draft.size:
                draft.write(data)
            piece.offset = draft.size
            if draft.size < piece.size:
                self._uploads[key] = _Upload(draft, upload.cleanup.pop_all(), time.monotonic())
            else:
                draft.keep_as(piece.sha256)
                piece.done = True


def _read(piece: Piece) -> bytes:
    path = Store(piece.run).path(piece.sha256)
    piece.size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(min(piece.offset, piece.size))
        return file.read(PIECE_BYTES)
