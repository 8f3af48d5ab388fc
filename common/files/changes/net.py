"""What a run's change sets add up to, file by file, and the change sets that take that back."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from switchboard.common.errors import InputError
from switchboard.common.files import git
from switchboard.common.files.changes import caches, repositories
from switchboard.common.files.changes.change_set import ChangeSet, Source, is_blocked
from switchboard.common.files.changes.items import Change, Item, file_item, found, is_file, parents, part_of
from switchboard.common.files.changes.ledger import Ledger, Record
from switchboard.common.files.changes.showing import Differ, shown
from switchboard.common.files.store import Store

Status = Literal["undoable", "undone", "refused"]


@dataclass
class FileHistory:
    """A run's changes to one path, since the last undo of them."""

    root: Path
    changes: list[Change] = field(default_factory=list)
    steps: dict[str, None] = field(default_factory=dict)
    status: Status = "undoable"
    reason: str = ""  # why it is refused

    @property
    def path(self) -> str:
        return self.changes[0].path

    @property
    def is_unbroken(self) -> bool:
        """Whether each change began where the one before had ended."""
        return all(one.after == two.before for one, two in zip(self.changes, self.changes[1:], strict=False))

    def gained_contents(self) -> Iterator[tuple[int, str]]:
        """The `size` and `content` by which another path's earlier item may be known here."""
        first, last = self.changes[0].before, self.changes[-1].after
        if not (last and is_file(last)) or (first and first.content == last.content):
            return
        for change in self.changes:
            if change.after and change.after.size:
                yield change.after.size, change.after.content
                yield change.after.size, str(change.modified_ns)  # as one that was too large to keep

    def refuse(self, reason: str) -> None:
        self.status, self.reason = "refused", reason


class NetChanges:
    def __init__(self, ledger: Ledger, run: str) -> None:
        self._store = ledger.store(run)
        self.steps: set[str] = set()  # that left a record
        histories: dict[tuple[str, str], FileHistory] = {}
        records = list(ledger.records(run))
        self.stranded = dict(_stranded_writes(records))  # by step, the path that it wrote through
        for record in records:
            self.steps.add(record.step)
            for change in record.changes:
                key = record.root, change.path
                if not record.step:
                    if key not in histories:  # a cache, which went with its folder
                        continue
                    if not record.error or found(histories[key].root, change.path) == change.after:
                        histories[key].status = "undone"
                    continue
                if key not in histories or histories[key].status == "undone":
                    histories[key] = FileHistory(ledger.root(record))
                histories[key].changes.append(change)
                histories[key].steps[record.step] = None
        changed = (each for each in histories.values() if each.changes[0].before != each.changes[-1].after)
        self.files = sorted(changed, key=lambda each: (each.root, each.path.split("/")))
        self._sources: dict[str, Source] = {}
        self._net = {id(file): self._added_up(file) for file in self.files}
        for file in self.files:
            self._judge(file)
        self.reversals: list[ChangeSet] = []
        for root in dict.fromkeys(file.root for file in self.files):
            own = {each.path for each in histories.values() if each.root == root}
            while True:  # each refusal may call for others
                self._judge_repositories(root, own)
                reversal = self._reversal(root, own)
                if not self._refuse_last_copies(root):
                    break
            self.reversals.append(reversal)

    @property
    def version(self) -> str:
        """Differs whenever an undo would do something else."""
        facts = [
            (each.path, each.status, each.changes[0].before, each.changes[-1].after) for each in self.files
        ]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]

    def diffs(self) -> Iterator[str]:
        """One for each of `files`."""
        differ = Differ(self._content)
        for file in self.files:
            changes = [self._net[id(file)]] if file.is_unbroken else file.changes
            yield "".join(differ.of(file.root, change) for change in changes)

    def _content(self, sha256: str) -> Iterable[bytes]:
        is_composed = sha256 in self._sources and not self._store.holds(sha256)
        return self._sources[sha256]() if is_composed else self._store.chunks(sha256)

    def _added_up(self, file: FileHistory) -> Change:
        """Of a file that grew, only the additions are stored, so its versions are put together here."""
        changes, store = file.changes, self._store
        before, after = changes[0].before, changes[-1].after
        net = Change(file.path, before, after, keeps_links=all(change.keeps_links for change in changes))
        if not file.is_unbroken:
            return net
        whole = [index for index, change in enumerate(changes) if not change.tail]
        if not whole:
            tails = partial(_joined, store, [change.tail for change in changes])
            if not all(store.holds(change.tail) for change in changes):
                return net
            tail = file_item(tails()).content
            self._sources[tail] = tails
            return net._replace(tail=tail)
        longer, shorter = changes[whole[0]].before, changes[whole[-1]].after
        if before and longer and is_file(longer) and store.holds(longer.content):
            self._sources[before.content] = partial(part_of, store.path(longer.content), 0, before.size)
        if after and shorter and is_file(shorter) and after != shorter:
            pieces = [shorter.content, *(change.tail for change in changes[whole[-1] + 1 :])]
            self._sources.setdefault(after.content, partial(_joined, store, pieces))
        return net

    def _judge(self, file: FileHistory) -> None:
        if file.status == "undone":
            return
        net = self._net[id(file)]
        try:
            now = found(file.root, file.path, net.before, net.after)
        except OSError as error:
            return file.refuse(f"It cannot be read: {error.strerror}.")
        is_content_kept = net.tail or (net.before and net.before.content in self._sources)
        if now not in (net.before, net.after) and self._was_only_refreshed(file, net.after, now):
            net = self._net[id(file)] = net._replace(after=now)
        if now == net.before:
            file.status = "undone"
        elif now != net.after:
            file.refuse("It has changed since.")
        elif not file.is_unbroken:
            file.refuse("Something else changed it between two of the run's steps.")
        elif net.before and net.before.kind in ("file", "other") and not is_content_kept:
            file.refuse("No copy of it was kept.")

    def _was_only_refreshed(self, file: FileHistory, left: Item | None, now: Item | None) -> bool:
        """Git also writes its index when it has only looked."""
        if not (git.is_index(file.path) and left and is_file(left) and is_file(now)):
            return False
        index = file.root / file.path
        entries = git.staged(index.parent, index) if self._store.holds(left.content) else None
        return entries is not None and entries == git.staged(index.parent, self._store.path(left.content))

    def _judge_repositories(self, root: Path, own: set[str]) -> None:
        files = {file.path: file for file in self.files if file.root == root and file.status != "undone"}
        for repository, paths in repositories.units(files).items():
            unit = [files[path] for path in paths]
            changes = (change for file in unit for change in file.changes)
            is_partial = any(file.status == "refused" for file in unit)
            if is_partial or repositories.may_be_needed(root, repository, changes, own):
                for file in unit:
                    if file.status == "undoable":
                        file.refuse("Its repository has changed since, and may need it.")

    def _refuse_last_copies(self, root: Path) -> bool:
        """A file that the run moved or copied stays if its source is not put back. Says if there was one."""
        files = [file for file in self.files if file.root == root]
        holders = defaultdict(list)
        for file in files:
            for content in file.gained_contents():
                holders[content].append(file)
        refused = [file for file in files if file.status == "refused"]
        count = len(refused)
        for file in refused:  # it grows, as the holder may have had content of its own
            if not (first := file.changes[0].before):
                continue
            for holder in holders.pop((first.size, first.content), []):
                if holder.status == "undoable":
                    holder.refuse(
                        f"It holds the earlier content of {shown(file.path)}, which is not put back."
                    )
                    refused.append(holder)
        return len(refused) > count

    def _reversal(self, root: Path, own: set[str]) -> ChangeSet:
        files = {file.path: file for file in self.files if file.root == root and file.status == "undoable"}
        left = {path: self._net[id(file)].inverse() for path, file in files.items()}
        for path in reversed(files):  # what a folder holds comes first
            leftovers = _caches_in(root, left[path], own)
            if is_blocked(root, left[path], left | leftovers if leftovers else left):
                has_no_folder = not os.path.isdir(root / path) or not left[path].removes_folder
                files[path].refuse("Its folder is gone." if has_no_folder else "It holds files that stay.")
                del left[path]
            else:
                left |= leftovers
        for path in list(left):
            if left[path].after and any(each in files and each not in left for each in parents(path)):
                files[path].refuse("Its folder is gone.")
                del left[path]
        reversal = ChangeSet(root, left.values(), self._store)
        reversal.sources = {sha256: partial(self._content, sha256) for sha256 in self._sources}
        return reversal


def _stranded_writes(records: list[Record]) -> Iterator[tuple[str, str]]:
    """A write through hard links goes back only through its own name, and while that is still one of them."""
    writes: dict[int, tuple[str, Change]] = {}  # by inode, the first since the last undo, with its step
    for record in records:
        for change in (each for each in record.changes if each.inode):
            if not record.step:
                writes.pop(change.inode, None)
            elif change.inode in writes:
                step, first = writes[change.inode]
                is_same_name = change.keeps_links and change.path == first.path
                if not is_same_name and change.before != first.before:
                    yield step, first.path
            elif change.keeps_links:
                writes[change.inode] = record.step, change


def _caches_in(root: Path, change: Change, own: set[str]) -> dict[str, Change]:
    """The removal of what tools have since left in a folder that is to go."""
    removal = ChangeSet(root)
    if change.removes_folder:
        with suppress(OSError, InputError):  # the folder then holds files that stay
            for name in os.listdir(root / change.path):
                path = f"{change.path}/{name}"
                if name != caches.SHARED and caches.is_top_of_cache(path) and path not in own:
                    removal.remove(path)
            return {each.path: each for each in removal}
    return {}


def _joined(store: Store, pieces: list[str]) -> Iterator[bytes]:
    for sha256 in pieces:
        yield from store.chunks(sha256)
