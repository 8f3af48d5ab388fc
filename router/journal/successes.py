"""Each incremental step's last success: its stamp, and the event that holds its result.

A cached result is an event of its own run too, so `prune` forgets only the steps that no kept run has met.
"""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from pydantic_core import to_json

from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import Stamp, WorkflowLog
from switchboard.router.journal.reader import with_output
from switchboard.router.journal.writer import Journal

_OF_SLOTS = "FROM json_each(?) AS slots CROSS JOIN successes ON slot = slots.value"


class Success(NamedTuple):
    run: str
    stamp: Stamp
    text: str  # the stamp as it is stored


class Successes:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    @cached_property
    def salt(self) -> str:
        return self._journal.vault.salt()

    def keep(self, run: str, seq: int, stamp: Stamp) -> None:
        sql = "INSERT OR REPLACE INTO successes VALUES (?, ?, ?, ?)"
        self._journal.write(sql, stamp.slot, run, seq, stamp.row(brief=True))

    def forget(self, slot: str) -> None:
        self._journal.write("DELETE FROM successes WHERE slot = ?", slot)

    def last(self, slots: list[str]) -> dict[str, Success]:
        rows = self._journal.query(f"SELECT slot, run, stamp {_OF_SLOTS}", to_json(slots).decode())
        return {slot: Success(run, Stamp.model_validate_json(text), text) for slot, run, text in rows}

    def results(self, successes: list[Success]) -> dict[str, e.Completed]:
        """By slot, with their secrets. A success that has since been forgotten or replaced is left out."""
        wanted = {each.stamp.slot: each.text for each in successes}
        sql = f"""SELECT slot, stamp, runs.id, row, outputs.value {_OF_SLOTS}
            CROSS JOIN runs ON runs.id = successes.run
            CROSS JOIN events ON events.run = number AND events.seq = successes.seq
            LEFT JOIN outputs ON hash = output"""
        by_run: dict[str, dict[str, WorkflowLog]] = defaultdict(dict)
        for slot, stamp, run, row, output in self._journal.query(sql, to_json(list(wanted)).decode()):
            if stamp == wanted[slot]:
                by_run[run][slot] = with_output(row, output)
        found = {}
        for run, logs in by_run.items():
            exact = list(logs.values())
            if any("redacted" in log.data for log in exact):
                exact = self._journal.vault.reveal(run, exact)
            for slot, log in zip(logs, exact, strict=True):
                if isinstance(event := e.event_of(log), e.Completed):
                    found[slot] = event
        return found
