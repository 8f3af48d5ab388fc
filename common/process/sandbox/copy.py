"""One command's own copy of a workspace."""

import asyncio
import os
import re
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from switchboard.common.errors import NoSandboxError, StepError
from switchboard.common.files.changes.change_set import ChangeSet
from switchboard.common.files.changes.items import is_folder, parents
from switchboard.common.paths import state_dir, try_lock
from switchboard.common.process.sandbox import bubblewrap, git
from switchboard.common.process.sandbox.hidden import Survey
from switchboard.common.process.sandbox.layer import Layer, remove_tree
from switchboard.common.process.sandbox.view import View
from switchboard.common.process.spawn import OnText
from switchboard.common.text import clip

_SHARED = Path("/run/switchboard")
_LOCK = ".lock"


class Copy:
    """Use it in `async with`, for one `spawn`."""

    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace.resolve()
        self.sought_network = False
        self.variables: dict[str, str] = {}  # the command's own, which are passed whatever they look like
        self._folder = _all_copies() / os.urandom(8).hex()
        self._lock: int | None = None
        self._shared: dict[Path, Path] = {}

    async def __aenter__(self) -> "Copy":
        return self

    async def __aexit__(self, *_: object) -> None:
        """No step waits for the disk to free the copy."""
        asyncio.get_running_loop().run_in_executor(None, _remove, self._folder, self._lock)

    def share(self, file: Path, name: str = "") -> Path:
        """Lets the command read and write one more file. Returns its path there, which ends in `name`."""
        file.touch()
        return self._shared.setdefault(file, _SHARED / str(len(self._shared)) / name)

    async def spawn(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stdin: str,
        on_stdout: OnText,
        on_stderr: OnText,
        umask: int = -1,
    ) -> int:
        """As `process.spawn.spawn`. Raises NoSandboxError if the program never started."""
        self._began, self._argv = time.time_ns(), argv
        try:
            options = await asyncio.to_thread(self._prepare, cwd.resolve(), env)
        except OSError as error:
            raise NoSandboxError(f"{error.filename or self._folder}: {error.strerror}") from None
        written = self._layer.folder
        ending = await bubblewrap.run(options, argv, written, stdin, on_stdout, on_stderr, umask)
        self.sought_network = ending.sought_network
        return ending.code

    def changes(self) -> ChangeSet:
        """All that the command changed, except caches. They can be read while the copy exists."""
        try:
            return self._layer.changes()
        except RecursionError:
            raise StepError("The command's folders nest too deeply.") from None
        except OSError as error:
            path = str(error.filename).removeprefix(f"{self._layer.folder}/")
            raise StepError(
                f"The command's change to {clip(path, 200)} cannot be read: {error.strerror}."
            ) from None

    def touched(self) -> list[str]:
        """A quick list of what `changes` would hold."""
        with suppress(OSError):
            return self._layer.touched()
        return ["some files"]

    def kept_caches(self) -> list[str]:
        """After `changes`: those that the command removed or wrote to, and the workspace keeps."""
        return self._layer.kept_caches

    def missed(self) -> list[str]:
        """The hidden files that the command names, and so has taken for absent."""
        words = set(re.findall(r"[\w.~#@+-]+", " ".join(self._argv)))
        return sorted(path for path in self._survey.hidden if os.path.basename(path) in words)

    def overtaken(self, changes: ChangeSet) -> list[str]:
        """Those of the command's paths that changed in the workspace after it started.

        The very same change counts too: two commands may each have added an equal line.
        """
        gone = (path for path in changes.reached if self._survey.had(path))
        gone = (path for path in gone if not os.path.lexists(self.workspace / path))
        folders = (change.path for change in changes if is_folder(change.before) and is_folder(change.after))
        contested = filter(self._survey.may_have_new_mode, folders)
        touched = changes.touched_since(self._began)
        return sorted({*changes.stale(), *touched, *gone, *contested, *self._displaced(changes)})

    def _displaced(self, changes: ChangeSet) -> list[str]:
        """What came to its path with a folder, which leaves its own times as they were."""
        is_replaced = cache(self._survey.is_replaced)
        found = (change.path for change in changes if change.before)
        return [path for path in found if any(map(is_replaced, [*parents(path), "."]))]

    def _show(self, content: bytes) -> Path:
        (file := self._folder / f"shown-{len(self._shared)}").write_bytes(content)
        return self.share(file)

    def _prepare(self, cwd: Path, env: Mapping[str, str]) -> list[str]:
        if self.workspace.stat().st_uid != os.getuid():  # a copy could change none of its files
            raise NoSandboxError(f"{self.workspace} belongs to another user")
        if not cwd.is_relative_to(self.workspace):
            raise NoSandboxError(f"{cwd} is outside the workspace")
        view = View(self.workspace, env)
        self._survey = Survey(self.workspace, view.homes, view.tools)
        work = self._folder / "work"
        self._folder.parent.mkdir(exist_ok=True)
        self._lock = try_lock(self._folder.with_suffix(_LOCK))
        work.mkdir(parents=True)
        self._layer = Layer(self._folder / "upper", self.workspace, self._survey)
        settings = self._show(git.configuration(self.workspace, env, self._show))
        variables = view.environment | {"GIT_CONFIG_GLOBAL": str(settings)} | self.variables
        mounts = ["--overlay-src", self.workspace, "--overlay", self._layer.folder, work, self.workspace]
        for file, inside in self._shared.items():
            mounts += ["--bind", file, inside]
        options = [*view.arguments(list(map(str, mounts))), "--chdir", str(cwd)]
        for name, value in variables.items():
            options += ["--setenv", name, value]
        return options


async def why_no_sandbox() -> str | None:
    """Tries one, on the disk where the project's copies are kept. Says what is missing, and how to get it."""
    if sys.platform != "linux":
        return "it needs Linux."
    try:
        bubblewrap.locate()
        _clear_abandoned_copies()
        with tempfile.TemporaryDirectory(dir=state_dir()) as folder:
            workspace = Path(folder)
            (workspace / ".env").touch()
            async with Copy(workspace) as copy:
                argv = ["/bin/bash", "-c", "[ ! -e .env ] && : > probe"]
                code = await copy.spawn(argv, workspace, {"PATH": ""}, "", _ignore, _ignore)
    except (StepError, OSError) as error:
        return f"{error}. {_remedy(str(error))}"
    return f"its overlay does not work. {_remedy('overlay')}" if code else None


def _all_copies() -> Path:
    return state_dir().resolve() / "copies"


def _clear_abandoned_copies() -> None:
    """Those of a process that was killed."""
    for file in _all_copies().glob(f"*{_LOCK}"):
        if (lock := try_lock(file)) is not None:
            _remove(file.with_suffix(""), lock)


def _remove(folder: Path, lock: int | None) -> None:
    """The lock's file goes last, so a removal that is cut short is taken up again."""
    try:
        remove_tree(folder)
        if not folder.exists():
            folder.with_suffix(_LOCK).unlink(missing_ok=True)
    finally:
        if lock is not None:
            os.close(lock)


def _remedy(problem: str) -> str:
    if "not installed" in problem or "Unknown option" in problem:
        return (
            "Install bubblewrap 0.11 or later: `apt install bubblewrap`, or conda-forge's if that is older."
        )
    if "overlay" in problem:
        return (
            "It needs Linux 5.13 or later, and the project on a local disk, which a container's root is not."
        )
    return "Let bubblewrap make user namespaces, which a container or an AppArmor profile may forbid."


def _ignore(_text: str) -> None:
    pass
