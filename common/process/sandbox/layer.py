"""An overlay's upper folder: what hides a workspace's files in it, and what a command has left there."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from switchboard.common.errors import StepError
from switchboard.common.files import git
from switchboard.common.files.changes import caches
from switchboard.common.files.changes.change_set import ChangeSet
from switchboard.common.files.changes.items import is_real_folder, parents
from switchboard.common.paths import STATE
from switchboard.common.process.sandbox.git import INDEX, index_without
from switchboard.common.process.sandbox.hidden import Survey

_OPAQUE = "user.overlay.opaque"
_READ_LATER = (caches.SHARED, ".coverage")  # by other commands, which would not know that they are old


class _Trace(NamedTuple):
    """Of one path."""

    path: str
    removes: bool  # all that the workspace has there
    source: Path | None
    mode: int


class Layer:
    def __init__(self, folder: Path, workspace: Path, survey: Survey) -> None:
        """Makes the folder, in which each hidden path stands as deleted."""
        self.folder = folder
        self.kept_caches: list[str] = []  # that the command removed, or may have meant to change
        self._workspace = workspace
        self._survey = survey
        self._hidden = hidden = survey.hidden
        self._holders = {above: path for path in hidden for above in parents(path)}
        self._modes: dict[str, int] = {}  # of the folders that are here before the command starts
        folder.mkdir()
        for path in hidden:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            os.mknod(folder / path, stat.S_IFCHR)
        folders = {".", *self._holders}
        self._index = index_without(workspace, frozenset(hidden) - {STATE})
        if self._index:
            folders.add(".git")
            (folder / ".git").mkdir(exist_ok=True)
            _rewrite(folder / INDEX, self._index.data, self._index.modified_ns)
            shutil.copymode(workspace / INDEX, folder / INDEX)
        for path in sorted(folders, key=len, reverse=True):
            status = (workspace / path).stat()
            os.utime(folder / path, ns=(status.st_atime_ns, status.st_mtime_ns))
            os.chmod(folder / path, stat.S_IMODE(status.st_mode))
            self._modes[path] = status.st_mode

    def changes(self) -> ChangeSet:
        """Raises StepError if they touch what the command could not see."""
        changes = ChangeSet(self._workspace)
        for trace in self._traces():
            if self._is_as_found(trace) and not changes.reaches(trace.path):
                continue
            self._check(trace)
            if trace.removes:
                changes.remove(trace.path)
            if trace.path == INDEX and self._index and _is_plain_file(self.folder / INDEX):
                if (self.folder / INDEX).read_bytes() == self._index.data:
                    continue
                self._unmark(self._index.skipped)
            if trace.source and not self._only_refreshes_index(trace.path):
                changes.put(trace.path, trace.source)
        return changes

    def touched(self) -> list[str]:
        """The files that the command wrote or removed, without reading them."""
        traces = (each for each in self._traces() if each.removes or not stat.S_ISDIR(each.mode))
        return [each.path for each in traces if not each.path.endswith(".git/index")]

    def _traces(self) -> Iterator[_Trace]:
        """Parents come before their children."""
        pending = [""]
        while pending:
            parent = pending.pop()
            _open_up(self.folder / parent)
            for name in sorted(os.listdir(self.folder / parent)):
                path = parent + name
                source = self.folder / path
                status = source.lstat()
                is_folder = stat.S_ISDIR(status.st_mode)
                is_deleted = stat.S_ISCHR(status.st_mode)
                removes = is_deleted or (is_folder and _OPAQUE in os.listxattr(source))
                if is_deleted and path in self._hidden:
                    continue
                if self._is_discarded(path):
                    if is_deleted or (name in _READ_LATER and "node_modules/" not in parent):
                        self.kept_caches.append(path)
                    continue
                yield _Trace(path, removes, None if is_deleted else source, status.st_mode)
                if is_folder:
                    pending.append(f"{path}/")

    def _is_as_found(self, trace: _Trace) -> bool:
        """A folder that is only here for what it holds."""
        first_mode = self._modes.get(trace.path) or self._survey.mode_of(trace.path)
        is_untouched = not trace.removes and trace.mode == first_mode
        return is_untouched and is_real_folder(self._workspace, trace.path)

    def _is_discarded(self, path: str) -> bool:
        """In a folder that is new, the shared cache may be one that the command moved there."""
        folder, name = os.path.split(path)
        is_carried = name == caches.SHARED and not is_real_folder(self._workspace, folder)
        return caches.is_top_of_cache(path) and not is_carried

    def _unmark(self, skipped: list[str]) -> None:
        index = self.folder / INDEX
        data = git.marked(self._workspace / ".git", index.read_bytes(), skipped, is_skipped=False)
        if data is None:
            left = git.staged(self._workspace / ".git", index) or {}
            raise _touches_hidden(next((path for path in skipped if path not in left), skipped[0]))
        _rewrite(index, data, index.stat().st_mtime_ns)

    def _check(self, trace: _Trace) -> None:
        is_state = PurePosixPath(trace.path).name.casefold() == STATE
        if is_state or trace.path in self._hidden:
            raise _touches_hidden(trace.path)
        if trace.path in self._holders and (trace.removes or not stat.S_ISDIR(trace.mode)):
            raise _touches_hidden(self._holders[trace.path])

    def _only_refreshes_index(self, path: str) -> bool:
        """Git also writes its index when it has only looked."""
        index, source = self._workspace / path, self.folder / path
        if not (git.is_index(path) and _is_plain_file(index) and _is_plain_file(source)):
            return False
        before, after = git.staged(index.parent, index), git.staged(index.parent, source)
        if before is None or after is None:
            return False
        for dropped in before.keys() - after.keys():  # git takes a hidden file for deleted
            whole = PurePosixPath(git.repository_of(path)).parent / dropped
            if any(str(each) in self._hidden for each in (whole, *whole.parents)):
                raise _touches_hidden(str(whole))
        return before == after


def remove_tree(folder: Path) -> None:
    """Unlike `shutil.rmtree`, at any depth, and where a command has taken the owner's rights away."""
    script = 'chmod -R u+rwx "$0"; exec rm -rf "$0"'
    subprocess.run(
        ["/bin/sh", "-c", script, folder], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env={}
    )


def _open_up(folder: Path) -> None:
    mode = folder.lstat().st_mode
    if stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
        folder.chmod(mode | stat.S_IRWXU)


def _rewrite(file: Path, data: bytes, modified_ns: int) -> None:
    file.write_bytes(data)
    os.utime(file, ns=(modified_ns, modified_ns))


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _touches_hidden(path: str) -> StepError:
    message = f"The command would replace or remove {path}, which is hidden from it since it may hold keys."
    return StepError(message, retryable=False)
