"""Readable copies of a run's context and shared state, in `.switchboard/runs/ID/`."""

import os
from contextlib import suppress
from pathlib import Path

from pydantic_core import to_json

from switchboard.common.secrets.markers import redact, redact_value
from switchboard.router.journal.views import title
from switchboard.router.run import shared_state
from switchboard.router.run.state import Run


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
