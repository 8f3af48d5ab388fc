"""A terminal's last line: how far the items of `for_each` are, and how long the rest will take."""

import os
import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from switchboard.nodes.dataflow.terminal import status_line

if TYPE_CHECKING:
    from switchboard.common.protocol.views import StepView

_ENDS = ("completed", "failed", "skipped", "cancelled")


@dataclass
class _Items:
    total: int
    ended: set[str] = field(default_factory=set)
    since: float = 0
    ran: int = 0  # since then. A cached item takes no time, so it says nothing about the rest


class ItemBar:
    def __init__(self) -> None:
        self._open: dict[str, _Items] = {}  # by step
        self._now = 0.0

    def resume(self, steps: list["StepView"]) -> None:
        """For a run that is followed from the middle."""
        unfinished = {step["id"] for step in steps if step["ended"] is None}
        for step in steps:
            parent, _, number = step["id"].rpartition(".")
            if parent in unfinished and number.isdecimal() and int(number) <= len(steps):
                items = self._open.setdefault(parent, _Items(0))
                items.total += 1
                if step["ended"] is not None:
                    items.ended.add(step["id"])

    def take(self, event: dict[str, Any]) -> None:
        status, step, data = event["status"], event.get("step_id") or "", event.get("data") or {}
        self._now = event.get("time") or self._now
        items = self._open.get(step.rpartition(".")[0])
        if status == "expanded" and event.get("output"):
            self._open[step] = _Items(len(event["output"]))
        elif status == "finished":
            self._open.clear()
        elif status == "paused":  # a person's time is not the items'
            for each in self._open.values():
                each.since, each.ran = 0, 0
        elif status == "started" and items:
            items.since = items.since or self._now
        elif status in _ENDS and not data.get("again"):
            self._open.pop(step, None)
            if items:
                items.ended.add(step)
                items.ran += "seconds" in data

    def text(self, width: int) -> str:
        """Empty while no step has items left. Steps that run side by side share the bar."""
        if not self._open:
            return ""
        from tqdm import tqdm  # type: ignore[import-untyped]

        every = self._open.values()
        done, total = sum(len(each.ended) for each in every), sum(each.total for each in every)
        timed = [each for each in every if each.ran and each.since]
        left = [(each.total - len(each.ended)) * (self._now - each.since) / each.ran for each in timed]
        rest = f", {tqdm.format_interval(max(left))} left" if left else ""
        layout = "{desc} {bar} {n_fmt}/{total_fmt}" + rest
        is_plain = (sys.stderr.encoding or "").lower() != "utf-8"
        name = ", ".join(self._open)[: width // 3]
        return str(tqdm.format_meter(done, total, 0, width, name, is_plain, bar_format=layout))

    def draw(self) -> None:
        if sys.stderr.isatty():
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            status_line(self.text(min(columns - 1, 100)))
