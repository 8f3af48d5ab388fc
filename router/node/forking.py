"""Starts a fork, with its own hold on all that it needs of the first run, which may be pruned."""

import os
import shutil
from pathlib import Path

from switchboard.common.errors import InputError
from switchboard.common.files.store import Store
from switchboard.common.protocol import events as e
from switchboard.common.protocol.commands import Retry
from switchboard.common.protocol.messages import WorkflowLog
from switchboard.common.values.uploads import hand_over
from switchboard.router.journal.writer import Journal
from switchboard.router.node import intake
from switchboard.router.node.open_runs import OpenRuns
from switchboard.router.run import forks
from switchboard.router.run.state import Run


def begin(id: str, command: Retry, journal: Journal, runs: OpenRuns) -> None:
    first = journal.find(command.run)
    logs = journal.exact_events(first)
    origin = Run(first, logs)
    edited = intake.edited_plan(command, origin, runs.catalog)
    remade = runs.remade(origin)
    spec, history = forks.fork(origin, forks.history_of(logs), command, edited, runs.catalog, remade)
    environment = journal.vault.environment(first) if spec.has_environment else None
    hand_over(command.attachments, id)
    try:
        Store(first).share_all(Store(id))
        _share_exact_outputs(history, journal.run_folders, id)
    except OSError as error:
        raise InputError(f"Cannot keep the files of run {first}: {error.strerror}.", status=507) from None
    runs.begin(id, spec, [], environment).emit(e.Forked(history, f"from run {first}"))


def _share_exact_outputs(history: list[WorkflowLog], folders: Path, id: str) -> None:
    """An output that is not whole in its result is in a file, which may become the fork's answer."""
    flaws = (flaw for log in history for flaw in (log.data.get("report") or {}).get("inexact", {}).values())
    for number, flaw in enumerate(flaws):
        source = Path(os.path.realpath(folders / flaw.get("file", "")))
        if source.is_file() and source.is_relative_to(os.path.realpath(folders)):
            flaw["file"] = f"{id}/inherited-{number}{source.suffix}"
            (folders / id).mkdir(mode=0o700, exist_ok=True)
            shutil.copy(source, folders / flaw["file"])
