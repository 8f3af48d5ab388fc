"""What a run did to files, as clients see it, and taking that back."""

from collections.abc import Iterable
from typing import Literal

from typing_extensions import TypedDict

from switchboard.common.errors import InputError
from switchboard.common.files.changes.ledger import Ledger, Record
from switchboard.common.files.changes.net import FileHistory, NetChanges, Status
from switchboard.common.files.changes.showing import shown
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import WorkflowLog

_TELLING = {kind.name for kind in (e.Started, e.Waiting, e.Approved, e.Completed)}
_UNRECORDED = "What it did was not recorded."
_ELSEWHERE = "Its changes were recorded on another machine, or by another run."
_STRANDED = (
    "It wrote to {path} and its hard links, and the run then changed one of those names. "
    "The other names are not put back."
)


class FileChange(TypedDict):
    path: str  # in the workspace
    change: Literal["created", "changed", "deleted"]
    steps: list[str]
    diff: str  # from before the run to after it
    status: Status
    reason: str  # why an undo refuses it


class LastingStep(TypedDict):
    """A step whose effects no undo takes back."""

    step: str
    agent: str
    reason: str


class RunChanges(TypedDict):
    run: str
    version: str
    files: list[FileChange]
    lasting: list[LastingStep]


class RefusedFile(TypedDict):
    path: str
    reason: str


class Undone(TypedDict):
    run: str
    restored: list[str]
    refused: list[RefusedFile]
    lasting: list[LastingStep]


def changes_of(ledger: Ledger, run: str, logs: Iterable[WorkflowLog]) -> RunChanges:
    ledger.recover()
    net = NetChanges(ledger, run)
    files = [_file_change(file, diff) for file, diff in zip(net.files, net.diffs(), strict=True)]
    return RunChanges(run=run, version=net.version, files=files, lasting=_lasting(logs, net))


def undo(ledger: Ledger, run: str, logs: Iterable[WorkflowLog], key: str, version: str | None) -> Undone:
    """Puts back each file that it can. The same `key` again only finishes that, and says the same."""
    with ledger.locked():
        net = NetChanges(ledger, run)
        has_begun = any(record.note["key"] == key for record in _undos(ledger, run))
        if version not in (None, net.version) and not has_begun:
            raise InputError(
                "Not undone: the files are no longer as they were shown. Look again.", status=409
            )
        for reversal in filter(None, net.reversals):
            files = [file for file in net.files if file.root == reversal.root and file.status == "undoable"]
            steps = sorted({step for file in files for step in file.steps})
            ledger.apply(reversal, Record(run, note={"key": key, "steps": steps}))
    own = [record for record in _undos(ledger, run) if record.note["key"] == key]
    refused = [file for file in net.files if file.status == "refused"]
    return Undone(
        run=run,
        restored=[shown(change.path) for record in own for change in record.changes],
        refused=[RefusedFile(path=shown(file.path), reason=file.reason) for file in refused],
        lasting=_lasting(logs, net),
    )


def undo_events(ledger: Ledger, run: str) -> list[e.Undone]:
    """One for each undo that has changed files, whether or not a crash kept it from the journal."""
    return [
        e.Undone([shown(change.path) for change in record.changes], record.note["steps"], record.error)
        for record in _undos(ledger, run)
    ]


def _undos(ledger: Ledger, run: str) -> list[Record]:
    return [record for record in ledger.records(run) if not record.step]


def _file_change(file: FileHistory, diff: str) -> FileChange:
    before, after = file.changes[0].before, file.changes[-1].after
    return FileChange(
        path=shown(file.path),
        change="created" if before is None else "deleted" if after is None else "changed",
        steps=list(file.steps),
        diff=diff,
        status=file.status,
        reason=file.reason,
    )


def _lasting(logs: Iterable[WorkflowLog], net: NetChanges) -> list[LastingStep]:
    """From the events, since a step that ran may have left the run's state."""
    lasting: dict[str, LastingStep] = {}
    unbound: dict[str, bool] = {}  # by step: whether an agent has it, and may act outside a change set
    asked: dict[str, bool] = {}  # by step: whether its agent waits for leave to change something
    for log in logs:
        if log.status not in _TELLING:
            continue
        step, reason = log.step_id or "", ""
        match event := e.event_of(log):
            case e.Started():
                unbound[step] = bool(event.worker) and not (event.atomic or event.copy)
                reason = _UNRECORDED if unbound[step] and event.risk != "read" else ""
            case e.Waiting():
                asked[step] = bool(event.ref) and event.risk != "read"
            case e.Approved() if unbound.get(step):
                reason = _UNRECORDED if asked.get(step) or event.risk not in (None, "read") else ""
            case e.Completed() if event.report and event.report.applied and step not in net.steps:
                reason = _ELSEWHERE
        if step in net.stranded:
            reason = _STRANDED.format(path=shown(net.stranded[step]))
        if reason:
            lasting[step] = LastingStep(step=step, agent=log.node_id, reason=reason)
    return list(lasting.values())
