"""Feeds an observer node every event, in order, across its own and the router's restarts."""

import os
from collections.abc import Callable

from common.link import Link
from common.paths import claim, project_dir, state_dir
from common.protocol import WorkflowLog
from router.history import History

Batch = list[tuple[WorkflowLog, str]]  # each event, with its row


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
            deliver([(log, log.row()) for log in page], page[-1].offset if page else until)

    catch_up(history.last_offset())
    for event in link:
        if event.type != "INPUT":
            catch_up(history.last_offset())
            continue
        batch = [(WorkflowLog.model_validate_json(row), row) for row in event.rows]
        offsets = [log.offset for log, _ in batch if log.offset]  # an agent's log outside a run has none
        catch_up(offsets[0] - 1 if offsets else 0)
        deliver([(log, row) for log, row in batch if not 0 < log.offset <= offset], max([offset, *offsets]))
    catch_up(history.last_offset())
