"""A command that a model chose runs on a copy of the workspace. What it changed there waits for approval."""

import asyncio
import stat
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from pathlib import Path
from weakref import WeakValueDictionary

from pydantic import BaseModel

from switchboard import Context, Entry, Preview, Risk, StepError
from switchboard.agents.shared.protected_files import Guards
from switchboard.files import ChangeSet, Inexact, StaleError, listed
from switchboard.process import ProcessResult
from switchboard.sandbox import Copy, NoSandboxError, is_cache

Command = Callable[[Copy], Awaitable[ProcessResult]]

_RERUNS = 3  # that no other command of this agent explains
_NO_NETWORK = "The sandbox has no network. If the command needs it, set `outside`, which asks the user."
_HINTS = {
    "read-only file system": "Only the workspace can be changed. For other folders, set `outside`.",
    "cross-device link": (
        "The sandbox cannot rename a folder in one call. Use `mv`, which copies it, "
        "and in place of `git mv`, `mv OLD NEW && git add -A OLD NEW`."
    ),
}
_applied: Counter[Path] = Counter()  # by workspace
_settled: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)  # held to compare or to apply
_turns = WeakValueDictionary[Path, asyncio.Lock]()


class _Held(BaseModel):
    """With its changes, all that a step needs to go on in another process."""

    copy_number: int
    runs: int
    question: str
    risk: Risk
    preview: Preview
    result: ProcessResult
    summary: str
    entries: list[Entry]
    inexact: dict[str, Inexact]


async def work_on_copy(command: Command, ctx: Context) -> ProcessResult:
    """Changes that have gone stale are made anew, since running the command again harms nothing."""
    waiting = await asyncio.to_thread(_held, ctx)
    runs = waiting[1].runs if waiting else 0
    stale: list[str] = []
    unexplained = 0
    while unexplained <= _RERUNS:
        applied_before = _applied[ctx.workspace]
        try:
            if waiting is None:
                runs += 1
                async with _turn_at(ctx.workspace, stale):
                    result, waiting = await _run(command, ctx, runs, stale)
                if waiting is None:
                    return result
            return await _apply(*waiting, ctx)
        except StaleError as error:
            waiting, stale = None, error.paths
            unexplained += _applied[ctx.workspace] == applied_before
            ctx.progress(f"{error} The command runs again.\n")
    raise StepError(
        f"Something else keeps changing {listed(stale)}, so the command's changes were discarded."
    )


def _turn_at(workspace: Path, stale: list[str]) -> asyncio.Lock:
    """Commands that fought over a file run again one by one. Side by side, only one would win each round."""
    return _turns.setdefault(workspace / stale[0], asyncio.Lock()) if stale else asyncio.Lock()


def preview(ctx: Context) -> Preview:
    waiting = _held(ctx)
    return waiting[1].preview if waiting else Preview()


def _held(ctx: Context) -> tuple[ChangeSet, _Held] | None:
    """What an attempt that was cancelled has left does not count."""
    if not ctx.on_copy or (found := ctx.changes.held()) is None:
        return None
    changes, note = found[0], _Held.model_validate(found[1])
    return (changes, note) if note.copy_number == ctx.on_copy else None


async def _run(
    command: Command, ctx: Context, runs: int, stale: list[str]
) -> tuple[ProcessResult, tuple[ChangeSet, _Held] | None]:
    ctx.outcome.summary, ctx.outcome.entries = "", []
    async with Copy(ctx.workspace) as copy:
        try:
            result = await command(copy)
        except NoSandboxError as error:
            ctx.outcome.needs_outside = True
            raise StepError(f"No sandbox can be had for this command: {error}.") from None
        except StepError as error:
            raise await asyncio.to_thread(_explained, error, copy) from None
        except asyncio.CancelledError:
            if ctx.partial:
                ctx.partial["stderr"] += _note("The command was stopped, so any changes were discarded.")
            raise
        async with _settled[ctx.workspace]:
            changes = await asyncio.to_thread(_fresh_changes, copy, result)
            _add_notes(result, copy)
            if not changes:
                return result, None
            return result, (changes, await asyncio.to_thread(_hold, changes, result, ctx, runs, stale))


def _fresh_changes(copy: Copy, result: ProcessResult) -> ChangeSet:
    try:
        changes = copy.changes()
    except StepError as error:
        message = f"{error} All its changes were discarded. With `outside`, the user is asked instead."
        raise StepError(message, result, retryable=False) from None
    if overtaken := copy.overtaken(changes):
        raise StaleError(overtaken)
    return changes


def _hold(changes: ChangeSet, result: ProcessResult, ctx: Context, runs: int, stale: list[str]) -> _Held:
    protected = _why_protected(changes)
    question = f"Apply what this command changed? {protected}".strip()
    if stale:  # the number also keeps an earlier answer from fitting this question
        question = f"{listed(stale)} changed meanwhile, so the command ran again (run {runs}). {question}"
    held = _Held(
        copy_number=ctx.on_copy,
        runs=runs,
        question=question,
        risk="execute" if protected else "write",
        preview=Preview(diff=changes.diff(), state=changes.state),
        result=result,
        summary=ctx.outcome.summary,
        entries=ctx.outcome.entries,
        inexact=ctx.outcome.inexact,
    )
    ctx.changes.hold(changes, held)
    return held


async def _apply(changes: ChangeSet, held: _Held, ctx: Context) -> ProcessResult:
    ctx.outcome.inexact = held.inexact
    try:
        await ctx.confirm(held.question, held.risk)
    except StepError:
        ctx.outcome.summary, ctx.outcome.entries, ctx.outcome.inexact = "", [], {}
        await asyncio.to_thread(ctx.changes.drop)
        raise
    ctx.outcome.summary, ctx.outcome.entries = held.summary, held.entries
    async with _settled[ctx.workspace]:
        work = asyncio.create_task(asyncio.to_thread(ctx.changes.apply, changes, held.result))
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            await work  # a thread cannot be stopped, so the step says what really happened
        _applied[ctx.workspace] += 1
    return held.result


def _why_protected(changes: ChangeSet) -> str:
    guards = Guards(changes.root)
    for change in changes:
        if change.after is None and is_cache(change.path):  # it goes with its folder
            continue
        reason = guards.why(change.path, changes.root / change.path)
        if change.after and change.after.kind == "file" and change.after.mode & (stat.S_ISUID | stat.S_ISGID):
            reason = "a program that runs with its owner's rights"
        if reason:
            return f"{listed([change.path])} is {reason}, so this can run code."
    return ""


def _explained(error: StepError, copy: Copy) -> StepError:
    """On the first line, which is all that a model reads beside the output."""
    first, _, rest = str(error).partition("\n")
    paths = copy.touched()
    notes = [f"Its changes to {listed(paths)} were discarded."] if paths else []
    notes += _obstacles(copy, rest)
    if notes:
        first = " ".join([f"{first.rstrip('.')}.", *notes])
    return StepError(f"{first}\n{rest}".rstrip(), error.result, error.retryable)


def _add_notes(result: ProcessResult, copy: Copy) -> None:
    """For a command that succeeded, and may not have done what it seems to."""
    notes = _obstacles(copy, result["stderr"])
    if kept := copy.kept_caches():
        notes.append(f"Caches stay as they were: {listed(kept)}. To change them, set `outside`.")
    result["stderr"] += "".join(map(_note, notes))


def _obstacles(copy: Copy, output: str) -> list[str]:
    notes = [_NO_NETWORK] if copy.sought_network else []
    if missed := copy.missed():
        notes.append(f"The workspace has {listed(missed)}, hidden from commands unless they set `outside`.")
    return notes + [hint for sign, hint in _HINTS.items() if sign in output.lower()]


def _note(text: str) -> str:
    return f"\nswitchboard: {text}\n"
