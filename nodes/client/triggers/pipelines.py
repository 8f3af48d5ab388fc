"""The pipelines that have a trigger: those in the project's folder, and anywhere under `pipelines/`."""

import re
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import BaseModel, ValidationError
from typing_extensions import TypedDict

from switchboard.common import limits
from switchboard.common.config.cron import Schedule
from switchboard.common.config.triggers import EVENT, On, Webhook
from switchboard.common.config.yaml import parse_yaml
from switchboard.common.errors import InputError, describe, invalid
from switchboard.common.text import as_text, read_text
from switchboard.nodes.client.triggers.authorship import Authorship, Version, stamp_of, version_of
from switchboard.nodes.client.triggers.sub_pipelines import SubPipelines, named_in
from switchboard.router.journal.reader import History

Kind = Literal["schedule", "webhook", "files", "unknown"]  # the last is a misspelt one
# Each kind as it stands in a file that cannot be parsed.
_SIGNS: dict[Kind, str] = {
    "schedule": r"(?m)^schedule\s*:",
    "webhook": r"(?m)^on\s*:(?:.*\n[\s#])*.*\bwebhook\b",
    "files": r"(?m)^on\s*:(?:.*\n[\s#])*.*\bfiles\b",
}
_NEAR_MISS = re.compile(r"on|s[ch]+edul\w*|cron|triggers?|webhooks?|watch|files", re.IGNORECASE)
_MENTION = re.compile(rf"\b(?:{_NEAR_MISS.pattern})\W*:", re.IGNORECASE)
_WORK = re.compile(r"steps?|stages?", re.IGNORECASE)


class Hold(TypedDict):
    file: str
    reason: str
    version: str  # releasing the file needs this


class _Declared(BaseModel):
    schedule: Schedule | None = None
    on: On | None = None


@dataclass(eq=False)
class Entry:
    """One version of a file."""

    file: str
    source: str
    version: Version
    name: str = ""
    kinds: list[Kind] = field(default_factory=list)
    schedule: Schedule | None = None
    webhook: Webhook | None = None
    files: str | None = None
    named: list[str] = field(default_factory=list)  # by its `pipeline` steps
    mistake: str | None = None
    held: Hold | None = None
    cleared: dict[str, str] = field(default_factory=dict)  # the versions of its sub-pipelines that may run
    refusal: str | None = None  # the router's
    checked: dict[str, str] | None = None  # what `cleared` was then
    check_at: float = 0  # when to ask the router again
    problems: dict[Kind, str] = field(default_factory=dict)  # of one trigger
    told: set[str] = field(default_factory=set)  # the errors that the log has

    @property
    def title(self) -> str:
        """That of its runs."""
        return self.name or self.file

    @property
    def hook(self) -> str:
        return self.name or PurePosixPath(self.file).stem

    @property
    def sample(self) -> dict[str, str]:
        """Parameters with which to check it. A schedule brings no payload."""
        return {} if self.schedule else {EVENT: ""}

    @property
    def error(self) -> str | None:
        """Why none of its triggers may start a run."""
        if self.held and not self.mistake:
            return (
                f"{self.held['file']} {self.held['reason']}. "
                "Read it, and then save it again or release it: see `switchboard triggers`."
            )
        return self.mistake or self.refusal


class Files:
    def __init__(self, project: Path) -> None:
        self.project = project
        self.authorship = Authorship(project)
        self.sub_pipelines = SubPipelines(project)
        self.known: dict[Path, tuple[object, Entry | None]] = {}

    def look(self) -> list[Entry]:
        with closing(History(self.project)) as history:  # a connection serves only one thread
            now, offset = time.time(), history.last_offset()
            entries = self._scan()
            used = {each: self._used_by(each) for each in entries}
            versions = {file: version for each in entries for file, version in used[each].items()}
            versions |= {each.file: each.version for each in entries}
            reasons = self.authorship.judge(versions, history, now, offset)
        for entry in entries:
            file = next((file for file in (entry.file, *used[entry]) if reasons[file]), None)
            entry.held = (
                Hold(file=file, reason=reasons[file], version=versions[file].digest) if file else None
            )
            if not entry.held:
                entry.cleared = {file: versions[file].digest for file in used[entry]}
        return entries

    def _used_by(self, entry: Entry) -> dict[str, Version]:
        return self.sub_pipelines.versions(entry.named, (self.project / entry.file).resolve().parent)

    def _scan(self) -> list[Entry]:
        project, before, self.known = self.project, self.known, {}
        for path in sorted([*project.glob("*.[yY]*"), *project.glob("pipelines/**/*.[yY]*")]):
            file = path.relative_to(project)
            if path.suffix.lower() not in (".yaml", ".yml") or any(part[0] == "." for part in file.parts):
                continue
            with suppress(OSError):  # it has just gone
                stamp = stamp_of(path)
                if path in before and before[path][0] == stamp:
                    self.known[path] = before[path]
                elif path.is_file():
                    self.known[path] = (stamp, _entry(path, bytes(file).decode(errors="replace")))
        return [entry for _, entry in self.known.values() if entry]


def review(project: Path) -> None:
    """Judges the files as a dataflow starts and stops, also a temporary one, which runs none of them."""
    try:
        Files(project).look()
    except Exception as error:  # the next look judges more strictly for it
        print(f"Triggers are held up: {describe(error)}", flush=True)


def _entry(path: Path, file: str) -> Entry | None:
    """None for a file without a trigger. A mistake in any other stays with its entry."""
    entry = Entry(file, "", version_of(path, ""))
    try:
        entry.source = read_text(path)
        if _MENTION.search(entry.source):
            entry.version = version_of(path, entry.source)
            _read_triggers(entry)
    except InputError as error:
        with path.open("rb") as start:
            text = entry.source or start.read(limits.MIB).decode(errors="replace")
        entry.kinds = entry.kinds or [kind for kind, sign in _SIGNS.items() if re.search(sign, text, re.I)]
        entry.mistake = str(error)
    return entry if entry.kinds else None


def _read_triggers(entry: Entry) -> None:
    document = parse_yaml(entry.source, entry.file)
    data = document.data if isinstance(document.data, dict) else {}
    if not any(_WORK.fullmatch(str(key)) for key in data):
        return
    entry.name, entry.named = as_text(data.get("name")), named_in(data)
    given = {"schedule": data.get("schedule")} | (data["on"] if isinstance(data.get("on"), dict) else {})
    entry.kinds = [kind for kind in _SIGNS if given.get(kind) is not None]
    meant = [key for key, value in data.items() if value is not None and _NEAR_MISS.fullmatch(str(key))]
    if meant and not entry.kinds:
        entry.kinds = ["unknown"]
    with document.located():
        if misspelt := next((key for key in meant if key not in _Declared.model_fields), None):
            problem = (
                f"unknown field '{misspelt}'. A trigger is `schedule`, or `on` with `webhook` or `files`."
            )
            raise InputError(problem, (misspelt,))
        try:
            declared = _Declared.model_validate(data)
        except ValidationError as error:
            raise invalid(error, [*Schedule.model_fields, *On.model_fields, *Webhook.model_fields]) from None
    entry.schedule = declared.schedule
    if declared.on:
        entry.webhook, entry.files = declared.on.webhook, declared.on.files
