"""Starts pipelines on their `files`."""

import asyncio
from dataclasses import dataclass, field

from switchboard.common.config.triggers import EVENT
from switchboard.common.errors import InputError
from switchboard.nodes.client.service import Service
from switchboard.nodes.client.triggers.pipelines import Entry
from switchboard.nodes.client.triggers.starting import start_once
from switchboard.nodes.client.triggers.watch import Watch, payload

_RUNS_AT_ONCE = 16  # so that a thousand new files leave room for other work


@dataclass
class _Active:
    watch: Watch
    running: list[str] = field(default_factory=list)
    due: float | None = None


class Watches:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.active: dict[str, _Active] = {}

    def keep_only(self, entries: list[Entry]) -> None:
        files = {entry.file for entry in entries}
        self.active = {file: each for file, each in self.active.items() if file in files}

    async def notice(self, entry: Entry) -> None:
        """Files count from now, also those that come while the pipeline is held."""
        known = self.active.get(entry.file)
        if entry.files and not (known and known.watch.folder.pattern == entry.files):
            arguments = (self.service.project, entry.file, entry.files, entry.version.touched)
            self.active[entry.file] = _Active(await asyncio.to_thread(Watch, *arguments))

    async def advance(self, entry: Entry, now: float) -> None:
        if (active := self.active.get(entry.file)) is None:  # the file has gone meanwhile
            return
        watch, history = active.watch, self.service.history
        active.running = [id for id in active.running if history.status(id) == "running"]
        ready = await asyncio.to_thread(watch.look, entry.title, now, _RUNS_AT_ONCE - len(active.running))
        for file in ready:
            active.running.append(
                await start_once(self.service, entry, file.key, {EVENT: payload(file.path)})
            )
        if ready:
            await asyncio.to_thread(watch.mark_started, ready)
        active.due = min((each.due or 0 for each in watch.seen.owed.values()), default=None)
        if problem := watch.problem(now):
            raise InputError(problem)

    def due(self, entry: Entry) -> float | None:
        return self.active[entry.file].due if entry.file in self.active else None
