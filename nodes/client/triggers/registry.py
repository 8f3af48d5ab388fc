"""Keeps every trigger in step with its file, and lets it start the runs that are due."""

import asyncio
import time
from urllib.parse import quote

from typing_extensions import TypedDict

from switchboard.common.errors import InputError, describe
from switchboard.common.paths import is_temporary
from switchboard.common.protocol.views import RunSummary
from switchboard.nodes.client.service import Service
from switchboard.nodes.client.triggers.hooks import Hooks
from switchboard.nodes.client.triggers.pipelines import Entry, Files, Hold, Kind
from switchboard.nodes.client.triggers.schedules import Schedules
from switchboard.nodes.client.triggers.watches import Watches
from switchboard.router.journal.search import Search

_LOOK_SECONDS = 1
_CHECK_SECONDS = 5  # between looks at a pipeline that the router refused, as it may for an agent that is down


class TriggerView(TypedDict):
    kind: Kind
    name: str
    file: str
    on: str  # the cron expression, the webhook's path or the glob
    next: float | None
    last: RunSummary | None  # the pipeline's latest run, whatever started it
    held: Hold | None
    error: str | None


class Triggers:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.files = Files(service.project)
        self.entries: list[Entry] = []
        self.schedules = Schedules(service)
        self.watches = Watches(service)
        self.hooks = Hooks(service, lambda: self._look(time.time()))
        self._kinds: dict[Kind, Schedules | Hooks | Watches] = {
            "schedule": self.schedules,
            "webhook": self.hooks,
            "files": self.watches,
        }
        self._looking = asyncio.Lock()
        self._work: dict[str, asyncio.Task[None]] = {}  # by file, so that a slow one holds up only itself

    async def serve(self) -> None:
        if is_temporary():
            return
        while True:
            try:
                await self.tick(time.time(), patience=_LOOK_SECONDS / 2)
            except Exception as error:  # such as a full disk; the node has HTTP to serve
                print(f"Triggers are held up: {describe(error)}", flush=True)
                await asyncio.sleep(_CHECK_SECONDS)
            await asyncio.sleep(_LOOK_SECONDS - time.time() % _LOOK_SECONDS)

    async def tick(self, now: float, patience: float | None = None) -> None:
        await self._look(now)
        self._work = {file: task for file, task in self._work.items() if not task.done()}
        idle = [entry for entry in self.entries if entry.file not in self._work]
        begun = {entry.file: asyncio.create_task(self._advance(entry, now)) for entry in idle}
        self._work |= begun
        if begun:
            await asyncio.wait(begun.values(), timeout=patience)
        self.service.schedules = [
            {"name": each.title, "file": each.file, "next": self.schedules.due(each)}
            | {"error": each.error or each.problems.get("schedule")}
            for each in self.entries
            if "schedule" in each.kinds
        ]
        self.schedules.save()

    async def views(self) -> list[TriggerView]:
        """It starts no run, so a temporary dataflow can give it too."""
        await self._look(now := time.time())
        await asyncio.gather(*(self._advance(entry, now, only="webhook") for entry in self.entries))
        return [self._view(entry, kind) for entry in self.entries for kind in entry.kinds]

    async def release(self, file: str, version: str) -> None:
        async with self._looking:
            await asyncio.to_thread(self.files.look)
            self.files.authorship.release(file, version)

    async def _look(self, now: float) -> None:
        async with self._looking:
            self.entries = await asyncio.to_thread(self.files.look)
            self.schedules.notice(self.entries, now)
            self.watches.keep_only(self.entries)
            self.hooks.notice(self.entries)

    async def _check(self, entry: Entry, now: float) -> None:
        is_due = entry.checked != entry.cleared or (entry.refusal and now >= entry.check_at)
        if is_due and not (entry.held or entry.mistake):
            try:
                await self.service.command("check", source=entry.source, file=entry.file, params=entry.sample)
                entry.refusal = None
            except InputError as error:
                entry.refusal = str(error)
            entry.checked, entry.check_at = entry.cleared, now + _CHECK_SECONDS

    async def _advance(self, entry: Entry, now: float, only: Kind | None = None) -> None:
        await self._check(entry, now)
        for kind in (each for each in entry.kinds if only in (None, each)):
            try:
                if kind == "files":
                    await self.watches.notice(entry)
                if not entry.error:
                    await self._kinds[kind].advance(entry, now)
                entry.problems.pop(kind, None)
            except Exception as error:
                entry.problems[kind] = describe(error)
        errors = {*filter(None, [entry.error]), *entry.problems.values()}
        for new in errors - entry.told:
            print(f"A trigger of {entry.file} is held up: {new}", flush=True)
        entry.told = errors

    def _view(self, entry: Entry, kind: Kind) -> TriggerView:
        on, due = "", None
        if kind == "schedule" and entry.schedule:
            on, due = f"{entry.schedule.cron} {entry.schedule.timezone}".strip(), self.schedules.due(entry)
        elif kind == "files" and entry.files:
            on, due = entry.files, self.watches.due(entry)
        elif kind == "webhook":
            on = f"/hooks/{quote(entry.hook)}"
        return {
            "kind": kind,
            "name": entry.title,
            "file": entry.file,
            "on": on,
            "next": due,
            "last": next(iter(self.service.history.runs(Search(title=entry.title), limit=1)), None),
            "held": entry.held,
            "error": entry.error or entry.problems.get(kind),
        }
