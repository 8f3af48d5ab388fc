"""Finds the files that a `for_each` glob names, off the router's loop."""

import asyncio
import os
from pathlib import Path

from switchboard.common.errors import InputError, describe
from switchboard.common.files import globs
from switchboard.common.paths import workspace_path
from switchboard.common.protocol.events import Logged
from switchboard.common.text import well_formed
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.step_state import StepState

_QUIET_SECONDS = 2


class FileSearches:
    def __init__(self, wake: asyncio.Event) -> None:
        self._wake = wake
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, scheduler: Scheduler, state: StepState, pattern: str) -> None:
        self._tasks.add(task := asyncio.create_task(self._search(scheduler, state, pattern)))
        task.add_done_callback(self._tasks.discard)

    async def _search(self, scheduler: Scheduler, state: StepState, pattern: str) -> None:
        workspace, confined = workspace_path(scheduler.run.spec.workspace), state.step.author == "model"
        walk = asyncio.create_task(asyncio.to_thread(matching_files, pattern, workspace, confined))
        await asyncio.wait([walk], timeout=_QUIET_SECONDS)
        if not walk.done() and scheduler.run.holds(state):
            scheduler.emit(Logged(f"Still looking for {pattern}", state.step.id))
        files: list[str] | InputError
        try:
            files = await walk
        except Exception as error:
            files = InputError(describe(error))
        scheduler.take_files(state, pattern, files)
        self._wake.set()


def matching_files(pattern: str, workspace: str, confined: bool) -> list[str]:
    root = Path(os.path.realpath(workspace))
    try:
        names = globs.find(pattern, root, inside=root if confined else None)
    except InputError as error:
        raise InputError(f"for_each: {error}") from None
    if confined:
        names = [name for name in names if Path(os.path.realpath(root / name)).is_relative_to(root)]
    for name in names:
        if name != well_formed(name):
            raise InputError(f"for_each: the name {os.fsencode(name)!r} is not UTF-8. Rename that file.")
    return names
