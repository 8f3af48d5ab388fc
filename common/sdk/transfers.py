"""Gets the content that a step names, and sees that the router has what the step made.

An agent that shares the router's disk finds it all there, and no content crosses.
"""

import asyncio
import shutil
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from switchboard.common.errors import StepError
from switchboard.common.files.store import Store, sweep
from switchboard.common.paths import STATE, project_dir
from switchboard.common.protocol.pieces import PIECE_BYTES, Piece
from switchboard.common.values.files import RunHolder, holding
from switchboard.common.values.references import hashes_in

_AT_ONCE = 4  # pieces on their way, which bounds the router's memory


class Transfers:
    def __init__(self, send: Callable[[list[bytes]], None], borrower: str = "") -> None:
        """`borrower` names a node on another machine. `prune` does not reach it, so it keeps nothing."""
        self._send = send
        self._borrowed = borrower and f".for-{borrower}"
        self._unanswered: dict[str, tuple[list[bytes], asyncio.Future[tuple[Piece, bytes]]]] = {}
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._steps: Counter[str] = Counter()  # that are at work, by run
        if borrower:
            self._give_back("")

    def step_of(self, run: str) -> AbstractContextManager[None]:
        """Within this, a File is one of the run's."""
        return self._borrowing(run) if self._borrowed else holding(self._holder(run))

    @contextmanager
    def _borrowing(self, run: str) -> Iterator[None]:
        self._steps[run] += 1
        try:
            with holding(self._holder(run)):
                yield
        finally:
            self._steps[run] -= 1
            if not self._steps[run]:
                del self._steps[run]
                self._give_back(run)

    async def fetch(self, run: str, row: str) -> None:
        """What the run does not hold is left for whoever opens it to report."""
        for sha256 in hashes_in(row):
            if not (store := self._holder(run).store).holds(sha256):
                async with self._slots:
                    await self._get(run, sha256, store)

    async def deliver(self, run: str, row: str) -> None:
        """Comes before the row is sent, so the journal never names content that a crash could lose."""
        for sha256 in hashes_in(row):
            if (store := self._holder(run).store).holds(sha256):
                async with self._slots:
                    await self._put(run, sha256, store)

    def take(self, rows: list[Any]) -> None:
        header, data = rows
        piece = Piece.model_validate_json(header)
        if (asked := self._unanswered.get(piece.id)) and not asked[1].done():
            asked[1].set_result((piece, data))

    def repeat(self) -> None:
        """For a router that may have restarted."""
        for rows, _ in self._unanswered.values():
            self._send(rows)

    def _holder(self, run: str) -> RunHolder:
        return RunHolder(self._borrowed, shelf=run) if self._borrowed else RunHolder(run)

    def _give_back(self, run: str) -> None:
        if (folder := project_dir() / STATE / "runs" / self._borrowed / run).exists():
            shutil.rmtree(folder, ignore_errors=True)
            sweep(project_dir())

    async def _get(self, run: str, sha256: str, store: Store) -> None:
        answer, data = await self._ask(op="get", run=run, sha256=sha256)
        if answer.error:
            return
        with store.draft() as draft:
            draft.write(data)
            while data and draft.size < answer.size:
                answer, data = await self._ask(op="get", run=run, sha256=sha256, offset=draft.size)
                _check(answer)
                draft.write(data)
            await asyncio.to_thread(draft.keep_as, sha256)

    async def _put(self, run: str, sha256: str, store: Store) -> None:
        path = store.path(sha256)
        about: dict[str, Any] = {"op": "put", "run": run, "sha256": sha256, "size": path.stat().st_size}
        answer, _ = await self._ask(**about)
        with path.open("rb") as file:
            while not answer.done:
                _check(answer)
                file.seek(answer.offset)
                answer, _ = await self._ask(file.read(PIECE_BYTES), offset=answer.offset, **about)

    async def _ask(self, data: bytes = b"", **fields: Any) -> tuple[Piece, bytes]:
        piece = Piece(id=uuid.uuid4().hex, **fields)
        rows = piece.rows(data)
        answer: asyncio.Future[tuple[Piece, bytes]] = asyncio.get_running_loop().create_future()
        self._unanswered[piece.id] = rows, answer
        try:
            self._send(rows)
            return await answer
        finally:
            del self._unanswered[piece.id]


def _check(answer: Piece) -> None:
    if answer.error:
        raise StepError(f"A file could not cross between this agent and the router: {answer.error}")
