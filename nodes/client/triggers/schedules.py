"""Starts pipelines on their `schedule`: those in the project's folder, and anywhere under `pipelines/`."""

import asyncio
import hashlib
import re
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from switchboard.common import limits
from switchboard.common.config.cron import Schedule
from switchboard.common.config.yaml import parse_yaml
from switchboard.common.errors import InputError, describe, invalid
from switchboard.common.paths import is_temporary, state_dir, write_atomic
from switchboard.common.protocol.commands import StartBody
from switchboard.common.text import as_text, read_text
from switchboard.nodes.client.service import Service
from switchboard.nodes.client.triggers.authorship import Authorship, Version
from switchboard.router.journal.reader import History

_LOOK_SECONDS = 1
_CHECK_SECONDS = 5  # between looks at a pipeline that the router refused, as it may for an agent that is down


class Progress(BaseModel):
    """What outlasts a restart."""

    schedule: Schedule
    done: float  # no slot up to this time is still to run
    run: str = ""


@dataclass
class Entry:
    file: str
    source: str
    name: str
    version: Version
    held: str = ""
    schedule: Schedule | None = None
    error: str | None = None
    check_at: float = 0


class Files:
    """The project's scheduled files."""

    def __init__(self, project: Path) -> None:
        self.project = project
        self.authorship = Authorship(project)
        self.known: dict[Path, tuple[object, Entry | None]] = {}

    def look(self) -> list[Entry]:
        with closing(History(self.project)) as history:  # a connection serves only one thread
            now, offset = time.time(), history.last_offset()
            entries = self._scan()
            held = self.authorship.judge({each.file: each.version for each in entries}, history, now, offset)
        for entry in entries:
            entry.held = held[entry.file]
        return entries

    def _scan(self) -> list[Entry]:
        project, before, self.known = self.project, self.known, {}
        for path in sorted([*project.glob("*.[yY]*"), *project.glob("pipelines/**/*.[yY]*")]):
            file = path.relative_to(project)
            if path.suffix.lower() not in (".yaml", ".yml") or any(part[0] == "." for part in file.parts):
                continue
            with suppress(OSError):  # it has just gone
                facts = path.stat()
                stamp = (facts.st_mtime_ns, facts.st_ctime_ns, facts.st_size)
                if path in before and before[path][0] == stamp:
                    self.known[path] = before[path]
                elif path.is_file():
                    self.known[path] = (stamp, _entry(path, bytes(file).decode(errors="replace")))
        return [entry for _, entry in self.known.values() if entry]


class Schedules:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.store = state_dir(service.project) / "schedules.json"
        self.format = TypeAdapter(dict[str, Progress])
        self.files = Files(service.project)
        self.progress: dict[str, Progress] = {}
        with suppress(OSError, ValidationError):
            self.progress = self.format.validate_json(self.store.read_bytes())
        self.saved = self.format.dump_json(self.progress)

    async def tick(self, now: float) -> None:
        entries = await asyncio.to_thread(self.files.look)
        self.progress = {
            each.file: self.progress[each.file] for each in entries if each.file in self.progress
        }
        for entry in entries:
            known = self.progress.get(entry.file)
            if entry.schedule and not (known and known.schedule == entry.schedule):
                run = known.run if known else ""
                self.progress[entry.file] = Progress(schedule=entry.schedule, done=now, run=run)
        self._publish(entries)
        for entry in entries:
            if entry.schedule and (not entry.error or now >= entry.check_at):
                try:
                    await self._advance(entry, self.progress[entry.file], now)
                except InputError as error:
                    if entry.error != str(error):
                        print(f"The schedule of {entry.file} cannot run: {error}", flush=True)
                    entry.error, entry.check_at = str(error), now + _CHECK_SECONDS
        self._publish(entries)

    async def _advance(self, entry: Entry, progress: Progress, now: float) -> None:
        if entry.held:
            raise InputError(f"{entry.file} {entry.held}. Read it, and save it again to confirm it.")
        if entry.error or not entry.check_at:
            await self.service.command("check", source=entry.source, file=entry.file)
            entry.error, entry.check_at = None, now
        if progress.schedule.after(progress.done).timestamp() > now or self._unfinished(entry):
            return
        # Named after its slot, the run starts once even if this node dies before it has saved that.
        key = f"schedule {entry.file} {progress.schedule.latest(now).timestamp()}"
        run = await self.service.start(StartBody(source=entry.source, file=entry.file), id=key)
        progress.done, progress.run = now, run["id"]

    def _unfinished(self, entry: Entry) -> tuple[str, str] | None:
        """The id and status of a run of this pipeline that has not ended, whoever started it."""
        last = self.progress[entry.file].run if entry.file in self.progress else ""
        return self.service.history.unfinished(last, entry.name)

    def _publish(self, entries: list[Entry]) -> None:
        rows = []
        for entry in entries:
            due = entry.schedule and entry.schedule.after(self.progress[entry.file].done).timestamp()
            id, status = self._unfinished(entry) or ("", "")
            held = f"It is held until a person answers run {id}." if status == "waiting" else None
            rows.append({"name": entry.name, "file": entry.file, "next": due, "error": entry.error or held})
        self.service.schedules = rows
        if (data := self.format.dump_json(self.progress)) != self.saved:
            write_atomic(self.store, data)
            self.saved = data


def _entry(path: Path, file: str) -> Entry | None:
    """None for a file without a schedule. A mistake in any other becomes the entry's error."""
    entry = Entry(file, "", file, _version(path, ""))
    try:
        entry.source = read_text(path)
        if "schedule" not in entry.source:
            return None
        entry.version = _version(path, entry.source)
        document = parse_yaml(entry.source, file)
        data = document.data if isinstance(document.data, dict) else {}
        if data.get("schedule") is None or not data.keys() & {"steps", "stages"}:
            return None
        entry.name = as_text(data.get("name")) or file
        with document.located():
            try:
                entry.schedule = Schedule.model_validate(data["schedule"])
            except ValidationError as error:
                raise invalid(error, Schedule.model_fields, ("schedule",)) from None
    except InputError as error:
        with path.open("rb") as start:
            text = entry.source or start.read(limits.MIB).decode(errors="replace")
        if not re.search(r"^schedule\s*:", text, re.MULTILINE):
            return None
        entry.error = str(error)
    return entry


def _version(path: Path, source: str) -> Version:
    facts = path.stat()  # after the read, so that no text is taken for older than it is
    return Version(hashlib.sha256(source.encode()).hexdigest(), facts.st_mtime, facts.st_ctime)


def review(project: Path) -> None:
    """Judges the files as a dataflow starts and stops, also a temporary one, which runs none of them."""
    try:
        Files(project).look()
    except Exception as error:  # the next look judges more strictly for it
        print(f"Schedules are held up: {describe(error)}", flush=True)


async def serve(service: Service) -> None:
    if is_temporary():
        return
    schedules = Schedules(service)
    while True:
        try:
            await schedules.tick(time.time())
        except Exception as error:  # such as a full disk; the node has HTTP to serve
            print(f"Schedules are held up: {describe(error)}", flush=True)
            await asyncio.sleep(_CHECK_SECONDS)
        await asyncio.sleep(_LOOK_SECONDS - time.time() % _LOOK_SECONDS)
