"""Feeds an observer node every event, in order, across its own and the router's restarts."""

import os
from collections.abc import Callable, Iterable

from switchboard.common.link import Link
from switchboard.common.paths import claim, project_dir, state_dir
from switchboard.common.protocol.messages import WorkflowLog
from switchboard.router.journal.reader import History

Batch = list[str]  # WorkflowLog rows


def offset_of(row: str) -> int:
    """An agent's log outside any run has 0."""
    return WorkflowLog.model_validate_json(row).offset


def first_offset(rows: Iterable[str]) -> int:
    """Offsets rise, so the two ends of a batch say all about it, and the rows between need no parsing."""
    for row in rows:
        if offset := offset_of(row):
            return offset
    return 0


def _is_new(row: str, reached: int) -> bool:
    offset = offset_of(row)
    return offset == 0 or offset > reached


def observe(
    link: Link, name: str, handle: Callable[[Batch], None], done: Callable[[], int] | None = None
) -> None:
    """Calls `handle` until the dataflow stops. Whatever the broadcast lost is read from the journal.

    The offset reached is saved after each batch. An observer whose own output shows how far it got gives
    `done` instead, and then repeats nothing even when it is killed inside a batch.
    """
    if not claim(name):
        return
    os.nice(10)  # on a busy machine the work goes first, and an observer catches up
    history = History(project_dir())
    cursor = os.open(state_dir() / f"{name}.offset", os.O_CREAT | os.O_RDWR, 0o600)
    saved = done() if done else int(os.pread(cursor, 20, 0) or 0)
    offset = min(saved, history.last_offset())

    def deliver(batch: Batch, reached: int) -> None:
        nonlocal offset
        if batch:
            handle(batch)
        if not done:
            os.pwrite(cursor, b"%20d" % reached, 0)
        offset = reached

    def catch_up(until: int) -> None:
        while offset < until:
            page = history.since(offset, until)
            deliver([log.row() for log in page], page[-1].offset if page else until)

    catch_up(history.last_offset())
    for event in link:
        if event.type != "INPUT":
            catch_up(history.last_offset())
            continue
        rows = event.rows
        first, last = first_offset(rows), first_offset(reversed(rows))
        catch_up(first - 1)
        if 0 < first <= offset:  # the journal has already given some of them
            rows = [row for row in rows if _is_new(row, offset)]
        deliver(rows, max(offset, last))
    catch_up(history.last_offset())
