"""Feeds an observer node every event, in order, across its own and the router's restarts."""

import os
from collections.abc import Callable

from switchboard.common.link import Link
from switchboard.common.paths import claim, project_dir, state_dir
from switchboard.router.journal.reader import History

Batch = list[str]  # WorkflowLog rows


def offset_of(row: str) -> int:
    """Read from the row's last field. An agent's log outside any run has 0."""
    return int(row[row.rindex(":") + 1 : -1])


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
        offsets = [*map(offset_of, event.rows)]
        catch_up(next(filter(None, offsets), 0) - 1)
        new = [row for row, own in zip(event.rows, offsets, strict=True) if not 0 < own <= offset]
        deliver(new, max([offset, *offsets]))
    catch_up(history.last_offset())
