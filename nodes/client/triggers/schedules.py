"""Starts pipelines on their `schedule`."""

from contextlib import suppress

from pydantic import BaseModel, TypeAdapter, ValidationError

from switchboard.common.config.cron import Schedule
from switchboard.common.errors import InputError
from switchboard.common.paths import state_dir, write_atomic
from switchboard.nodes.client.service import Service
from switchboard.nodes.client.triggers.pipelines import Entry
from switchboard.nodes.client.triggers.starting import start_once


class Progress(BaseModel):
    """What outlasts a restart."""

    schedule: Schedule
    done: float  # no slot up to this time is still to run
    run: str = ""


class Schedules:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.store = state_dir(service.project) / "schedules.json"
        self.format = TypeAdapter(dict[str, Progress])
        self.progress: dict[str, Progress] = {}
        with suppress(OSError, ValidationError):
            self.progress = self.format.validate_json(self.store.read_bytes())
        self.saved = self.format.dump_json(self.progress)

    def notice(self, entries: list[Entry], now: float) -> None:
        """A new or changed schedule owes nothing for the past. A file with a mistake keeps its place."""
        kept = [each.file for each in entries if "schedule" in each.kinds and each.file in self.progress]
        self.progress = {file: self.progress[file] for file in kept}
        for entry in entries:
            known = self.progress.get(entry.file)
            if entry.schedule and not (known and known.schedule == entry.schedule):
                run = known.run if known else ""
                self.progress[entry.file] = Progress(schedule=entry.schedule, done=now, run=run)

    async def advance(self, entry: Entry, now: float) -> None:
        if (progress := self.progress.get(entry.file)) is None:  # the file has changed meanwhile
            return
        id, status = self.service.history.unfinished(progress.run, entry.title) or ("", "")
        if status == "waiting":
            raise InputError(f"It is held until a person answers run {id}.")
        if not id and progress.schedule.after(progress.done).timestamp() <= now:
            key = f"schedule {entry.file} {progress.schedule.latest(now).timestamp()}"
            progress.run = await start_once(self.service, entry, key, {})
            progress.done = now

    def due(self, entry: Entry) -> float | None:
        if entry.schedule is None:
            return None
        return entry.schedule.after(self.progress[entry.file].done).timestamp()

    def save(self) -> None:
        if (data := self.format.dump_json(self.progress)) != self.saved:
            write_atomic(self.store, data)
            self.saved = data
