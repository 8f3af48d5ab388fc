"""Readable copies of a run's context and shared state, in `.switchboard/runs/ID/`."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

from pydantic_core import to_json

from switchboard.common.secrets.markers import redact, redact_value
from switchboard.router.journal.views import title
from switchboard.router.run import shared_state
from switchboard.router.run.state import Run

_DELAY_SECONDS = 0.5
_IDLE_SECONDS = 0.02  # of an idle tick


class Mirrors:
    """They are only copies, so they wait for an idle moment, though not for long."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._due: dict[str, tuple[float, Run]] = {}  # the soonest first

    def add(self, run: Run) -> None:
        self._due.pop(run.id, None)
        self._due[run.id] = (time.monotonic() + _DELAY_SECONDS, run)

    def write_due(self, is_idle: bool) -> None:
        self._write(spare_seconds=_IDLE_SECONDS if is_idle else 0)

    def write_all(self) -> None:
        self._write(spare_seconds=math.inf)

    def _write(self, spare_seconds: float) -> None:
        began = time.monotonic()
        for id, (due, run) in list(self._due.items()):
            if due > began and time.monotonic() >= began + spare_seconds:
                return
            write_mirrors(run, self._folder)
            del self._due[id]


def write_mirrors(run: Run, runs: Path) -> None:
    entries = redact_value(shared_state.merge(run, run.plan))
    steps = (
        f"- {state.step.id} ({state.step.agent or '-'}), {state.status}: {shared_state.summary_of(state)}"
        for state in run.steps.values()
    )
    rounds = (f"- Round {each['round']}, {each['action']}: {each['message']}" for each in run.rounds)
    context = [f"# {title(run)}", "", f"Run {run.id}: {run.status}.", "", *steps, *rounds, ""]
    files = {
        "context.md": redact("\n".join(context)).encode(),
        "shared-state.json": to_json(entries, indent=2),
        "shared-state.md": "\n".join(["# Shared state", "", *map(shared_state.line, entries), ""]).encode(),
    }
    with suppress(OSError):  # the journal has it all, and reports a full disk itself
        os.makedirs(folder := f"{runs}/{run.id}", exist_ok=True)
        for name, data in files.items():
            with open(f"{folder}/{name}", "wb", buffering=0) as file:
                file.write(data)
