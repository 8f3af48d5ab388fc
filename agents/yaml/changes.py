"""What changed in a git work tree while a step ran. The repository itself is left as it is."""

import shutil
from contextlib import suppress
from pathlib import Path

from switchboard import Context, StepError
from switchboard.common.process.spawn import spawn
from switchboard.common.protocol.messages import Inexact
from switchboard.common.sdk.programs import step_environment

_DIFF_CHARS = 2_000_000


class Changes:
    """Compares two snapshots, so that what was already modified or untracked is not put down to the step."""

    def __init__(self, ctx: Context, scratch: Path) -> None:
        self.outcome = ctx.outcome
        self.workspace = ctx.workspace
        self.scratch = scratch
        self.env = step_environment(ctx)
        self.before = ""

    async def begin(self) -> None:
        with suppress(StepError):  # no git, or no repository
            paths = await self.git("rev-parse", "--git-path", "index", "--git-path", "objects")
            index, objects = ((self.workspace / path).resolve() for path in paths.splitlines())
            (self.scratch / "objects" / "info").mkdir(parents=True)
            (self.scratch / "objects" / "info" / "alternates").write_bytes(bytes(objects))
            with suppress(FileNotFoundError):
                shutil.copy2(index, self.scratch / "index")  # its cache spares hashing every file
            self.env["GIT_INDEX_FILE"] = str(self.scratch / "index")
            self.env["GIT_OBJECT_DIRECTORY"] = str(self.scratch / "objects")
            self.before = await self.snapshot()

    async def end(self) -> tuple[list[str], str]:
        """The files and the diff. Both are empty outside a repository."""
        if not self.before:
            return [], ""
        compare = ("diff-tree", "-r", "--relative", self.before, await self.snapshot())
        names, diff = await self.git(*compare, "--name-only", "-z"), await self.git(*compare, "-p")
        if len(diff) > _DIFF_CHARS:
            self.outcome.inexact["diff"] = Inexact(why=f"it has {len(diff):,} characters, and was cut")
            diff = f"{diff[:_DIFF_CHARS]}\n[{len(diff) - _DIFF_CHARS:,} characters left out]\n"
        return names.split("\0")[:-1], diff

    async def snapshot(self) -> str:
        with suppress(StepError):  # an unreadable file, or a nested repository with no commit
            await self.git("add", "--all", "--ignore-errors", ".")
        return (await self.git("write-tree")).strip()

    async def git(self, *args: str) -> str:
        out: list[str] = []
        err: list[str] = []
        argv = [
            "git",
            "-c",
            "core.fsmonitor=false",
            "-c",
            "core.splitIndex=false",
            "-c",
            "core.quotePath=false",
        ]
        if await spawn([*argv, *args], self.workspace, self.env, "", out.append, err.append):
            raise StepError(f"git {args[0]} failed: {''.join(err)}")
        return "".join(out).encode(errors="surrogateescape").decode(errors="replace")
