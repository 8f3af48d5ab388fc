"""Holds a triggered file that a model may have written.

A triggered pipeline runs as a person's, so leave to change files must not be enough to make one. The evidence
does not last: runs are pruned, and a copy has new file times. So each version of a file is judged once, as
soon as it is seen, and the verdict is kept with its content's hash.
"""

import math
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from switchboard.common.errors import InputError
from switchboard.common.paths import state_dir, write_atomic
from switchboard.common.text import text_version
from switchboard.nodes.client.triggers.spans import FILE_CLOCK_SECONDS, changing_spans
from switchboard.router.journal.reader import History


class Version(NamedTuple):
    digest: str
    modified: float
    touched: float  # the inode's time, which a move sets too, and no program can choose


def version_of(path: Path, source: str) -> Version:
    facts = path.stat()  # after the read, so that no text is taken for older than it is
    return Version(text_version(source), facts.st_mtime, facts.st_ctime)


def stamp_of(path: Path) -> object:
    """While it stays the same, the file need not be read again."""
    facts = path.stat()
    return facts.st_mtime_ns, facts.st_ctime_ns, facts.st_size


class Verdict(BaseModel):
    digest: str
    modified: float
    held: str  # why, if it is


class Ledger(BaseModel):
    """What was known at the last look."""

    time: float = 0
    offset: int = 0  # the journal's
    folder: int = 0  # differs in a copy of the state folder
    files: dict[str, Verdict] = {}


class Authorship:
    def __init__(self, project: Path) -> None:
        self.project = project
        folder = state_dir(project)
        self.store = folder / "authorship.json"
        self.folder = (folder / ".gitignore").stat().st_ctime_ns
        self.saved = False
        self.ledger: Ledger | None
        try:
            self.ledger = Ledger.model_validate_json(self.store.read_bytes())
        except FileNotFoundError:
            self.ledger = None
        except ValidationError:
            self.ledger = Ledger()  # knows nothing, and so trusts nothing

    def judge(self, files: dict[str, Version], history: History, time: float, offset: int) -> dict[str, str]:
        """Why each file is held, or "". `time` and `offset` are from before the files were read."""
        last = self.ledger or Ledger(offset=offset, folder=self.folder)
        # A hold outlasts its file, which may come back.
        verdicts = {file: verdict for file, verdict in last.files.items() if verdict.held}
        for file, version in files.items():
            held = self._why_held(file, version, last, history)
            verdicts[file] = Verdict(digest=version.digest, modified=version.modified, held=held)
        ledger = Ledger(time=time, offset=offset, folder=self.folder, files=verdicts)
        if not self.saved or (offset, verdicts) != (last.offset, last.files):
            write_atomic(self.store, ledger.model_dump_json().encode())
        self.ledger, self.saved = ledger, True
        return {file: verdicts[file].held for file in files}

    def release(self, file: str, digest: str) -> None:
        """A person has read this version, which `judge` has just seen."""
        verdict = self.ledger.files.get(file) if self.ledger else None
        if not (self.ledger and verdict):
            raise InputError(f"No trigger uses {file}. `switchboard triggers` lists them.", status=404)
        if verdict.digest != digest:
            raise InputError(f"{file} has changed since that version. Read it again.", status=409)
        verdict.held = ""
        write_atomic(self.store, self.ledger.model_dump_json().encode())

    def _why_held(self, file: str, version: Version, last: Ledger, history: History) -> str:
        copied = last.folder != self.folder
        known = last.files.get(file)
        if known and known.digest == version.digest:
            saved_again = known.modified != version.modified and not copied
            if not (known.held and saved_again):
                return known.held
        else:
            for other in last.files.values():
                if other.held and other.digest == version.digest:
                    return other.held

        # New since the last look, yet older than it: a link, a moved folder or a `pipeline` step brought it.
        undated = copied or version.touched < last.time - FILE_CLOCK_SECONDS
        spans = [(time, time) for time in {version.modified, version.touched}]
        for start, end in [*spans, (last.time, math.inf)] if undated else spans:
            if run := _changing_run(history, start, end):
                return f"changed while a model could write files, in run {run}"
        # After the search, since a prune may have come during it.
        if not history.pruned_at() <= last.offset <= history.last_offset():
            return "may be a model's: the runs that would tell are deleted"
        return ""


def _changing_run(history: History, start: float, end: float) -> str | None:
    """A run in which a model's step could change files at some moment between two times."""
    spans = changing_spans(history, start, end)
    return next((span.run.id for span in spans if span.state.step.author == "model"), None)
