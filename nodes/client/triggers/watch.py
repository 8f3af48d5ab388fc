"""Decides which files of one glob are owed a run. All of it blocks, and belongs in a thread."""

import math
import os
import secrets
import time
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.paths import state_dir
from switchboard.common.protocol.commands import digest
from switchboard.common.text import well_formed
from switchboard.nodes.client.triggers.folder import Folder, Stamp
from switchboard.nodes.client.triggers.own_outputs import is_output
from switchboard.nodes.client.triggers.removals import may_put_back, may_remove, surely_removed
from switchboard.nodes.client.triggers.seen import File, Seen, Start
from switchboard.nodes.client.triggers.spans import Span, changing_spans, spans_of
from switchboard.router.journal.reader import History

_QUIET_SECONDS = 3  # a writer may close its file between two pieces
_OPEN_SECONDS = 300  # a file that stays open and unchanged for so long counts as finished
_FREE_DEPTH = 2


class Watch:
    def __init__(self, project: Path, file: str, pattern: str, saved: float) -> None:
        """`file` is the pipeline's, and `saved` its inode's time."""
        self.project = project
        self.folder = Folder(project, pattern)
        self.seen = seen = Seen(state_dir(project) / "watched" / f"{digest(file)}.jsonl")
        if seen.start is None or seen.start.pattern != pattern:
            seen.add([Start(pattern, saved, seen.start.pattern if seen.start else "")])
        self.depths = {digest(each.key): each.depth for each in seen.files.values() if each.depth}
        self.changing: dict[str, tuple[Stamp, float]] = {}  # and since when each has been as it is
        self.faults: dict[str, str] = {}
        self._present = {path for path, each in seen.files.items() if not each.gone}
        self._last_seen: dict[str, float] = {}  # when each was last found unchanged, by the journal's clock

    def look(self, title: str, now: float, room: int) -> list[File]:
        """Up to `room` files whose runs are to start now. `title` is that of the pipeline's runs."""
        try:
            self._relist(now)
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
        for name in {*self.changing, *self.folder.next_turn()}:
            self._check(name, now)
        self._record(self._finished(now), title, now)
        due = (each for each in self.seen.owed.values() if (each.due or 0) <= now)
        return list(islice((each for each in due if each.stamp == self.folder.stamp(each.path)), room))

    def mark_started(self, files: list[File]) -> None:
        self.seen.add(replace(each, due=None) for each in files)

    def problem(self, now: float) -> str | None:
        paused = next((each for each in self.seen.owed.values() if (each.due or 0) > now), None)
        if paused:
            return (
                f"{paused.path} waits, since {paused.depth} runs in a row may each have written the next "
                "one's file. If so, list such files in their step's `outputs`, or write them elsewhere."
            )
        return next(iter(self.faults.values()), None)

    def _relist(self, now: float) -> None:
        start = self.seen.start
        assert start
        try:
            self.folder.relist(now)
        except InputError:
            if start.since:  # there is no such folder yet, so all that comes is new
                self.seen.add([Start(start.pattern)])
            raise
        if start.since:
            self.seen.add([*self._already_there(start), Start(start.pattern)])
        if self._present is not self.folder.names:
            self._follow_names(now)

    def _already_there(self, start: Start) -> list[File]:
        earlier = Folder(self.project, start.earlier)
        if start.earlier:
            with suppress(InputError, OSError):
                earlier.relist(0)
        files = []
        for name in self.folder.names - earlier.names:
            stamp = self.folder.stamp(name)
            if stamp and stamp.touched / 1e9 < start.since and name == well_formed(name):
                files.append(File(name, stamp, self._quick_digest(name, stamp)))
        return files

    def _quick_digest(self, name: str, stamp: Stamp) -> str:
        """An archive of videos is not read just because it is now watched."""
        with suppress(OSError):
            if stamp.size <= limits.MIB:
                return self.folder.digest(name)
        return _outline(stamp)

    def _follow_names(self, now: float) -> None:
        """A file that only has a new name, or that is back with its drive, is not new."""
        files, names = self.seen.files, self.folder.names
        left = [files[name] for name in self._present - names if name in files]
        by_identity = {_identity(each.stamp): each for each in left}
        records = [replace(each, gone=now) for each in left if not each.gone]
        arrived = names - self._present
        for name in arrived:
            stamp, known = self.folder.stamp(name), files.get(name)
            if stamp and _identity(stamp) in by_identity and name == well_formed(name):
                records.append(replace(by_identity.pop(_identity(stamp)), path=name))
            elif known and known.gone and known.stamp == stamp:
                records.append(replace(known, gone=None))
        self.seen.add(records)
        self._present = names
        for each in left:
            self._last_seen.pop(each.path, None)
        for name in arrived:
            self._check(name, now)

    def _check(self, name: str, now: float) -> None:
        moment = time.time()
        stamp = self.folder.stamp(name) if name in self.folder.names else None
        known = self._known(name)
        is_unchanged = known is not None and known.stamp == stamp
        if is_unchanged:
            self._last_seen[name] = moment
        if stamp is None or is_unchanged:
            self.changing.pop(name, None)
            self.faults.pop(name, None)
        elif name not in self.changing or self.changing[name][0] != stamp:
            self.changing[name] = (stamp, now)

    def _known(self, name: str) -> File | None:
        known = self.seen.files.get(name)
        return None if known is None or known.gone else known

    def _finished(self, now: float) -> list[File]:
        """The files whose writers are done, oldest first."""
        files = []
        for name, (stamp, since) in self.changing.items():
            if name != well_formed(name):
                self.faults[name] = f"the name {os.fsencode(name)!r} is not UTF-8. Rename that file."
            elif now - since >= _QUIET_SECONDS:
                try:
                    if now - since >= _OPEN_SECONDS or not self.folder.is_being_written(name):
                        files.append(File(name, stamp, self.folder.digest(name)))
                except OSError as error:
                    self.faults[name] = f"cannot read {name}: {error.strerror}."
        whole = [each for each in files if each.stamp == self.folder.stamp(each.path)]
        return sorted(whole, key=lambda each: (each.stamp.touched, each.path))

    def _record(self, files: list[File], title: str, now: float) -> None:
        if not files:
            return
        with closing(History(self.project)) as history:  # a connection serves only one thread
            spans = list(changing_spans(history, _time(files[0]), _time(files[-1]), title))
            removals = {each.path: self._removals(each, history) for each in files}
        # A file that is only touched may yet be removed, so it waits for the end of that step.
        files = [each for each in files if all(span.ended < math.inf for span in removals[each.path])]
        self.seen.add([self._judged(each, spans, removals[each.path], now) for each in files])
        for each in files:
            self._check(each.path, now)

    def _removals(self, file: File, history: History) -> list[Span]:
        """For a file with its old content: the steps of its run that may have taken it away unseen."""
        known = self._known(file.path)
        if not (known and known.key and known.digest == file.digest):
            return []
        since = self._last_seen.get(file.path, _time(known))
        spans = (span for span in spans_of(history, digest(known.key)) if span.meets(since, _time(file)))
        return [span for span in spans if may_remove(file.path, span, self.project)]

    def _is_dropped_again(self, path: str, removals: list[Span], meanwhile: list[Span]) -> bool:
        """While its run is at work, a doubt is enough to say no, since a wrong yes would start a loop."""
        own = [span for span in meanwhile if removals and span.run.id == removals[0].run.id]
        if not own:
            return bool(removals)
        is_removed = any(surely_removed(path, span, self.project) for span in removals)
        return is_removed and not any(may_put_back(path, span, self.project) for span in own)

    def _judged(self, file: File, spans: list[Span], removals: list[Span], now: float) -> File:
        known = self._known(file.path)
        meanwhile = [span for span in spans if span.meets(_time(file), _time(file))]
        is_same = known and known.digest in (file.digest, _outline(file.stamp))
        is_same = is_same and not self._is_dropped_again(file.path, removals, meanwhile)
        if is_same or self._is_output(file, meanwhile):
            return replace(known, stamp=file.stamp, digest=file.digest) if known else file
        key = secrets.token_hex(16)
        depth = min((self.depths.get(span.run.id, 0) + 1 for span in meanwhile), default=0)
        if depth:
            self.depths[digest(key)] = depth
        # If runs do feed each other, ever longer pauses starve the loop. If not, the next file that comes
        # during a pause ends the chain, and none is lost.
        pause = 10 ** (depth - _FREE_DEPTH) if depth > _FREE_DEPTH else 0
        return replace(file, key=key, due=now + pause, depth=depth)

    def _is_output(self, file: File, spans: list[Span]) -> bool:
        writer = next((span for span in spans if is_output(file.path, span, self.project)), None)
        if writer:
            step = f"step {writer.state.step.id} in run {writer.run.id}"
            print(f"{file.path} starts no run: it is taken for an output of {step}.", flush=True)
        return writer is not None


def payload(path: str) -> dict[str, str]:
    parts = PurePosixPath(path)
    named = {"name": parts.name, "stem": parts.stem, "suffix": parts.suffix, "parent": str(parts.parent)}
    return {"path": path, **named}


def _identity(stamp: Stamp) -> tuple[int, int, int]:
    return stamp.inode, stamp.size, stamp.modified


def _outline(stamp: Stamp) -> str:
    """Stands in for the digest of a file that was never read."""
    return f"{stamp.size} {stamp.modified}"


def _time(file: File) -> float:
    return file.stamp.touched / 1e9
