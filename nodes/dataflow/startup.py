"""Watches dora start. It lets no node begin until all have connected, and waits for that for ever.

The clock cannot tell a hang from a busy machine. So a node is judged by the time that it spends asleep, and
by the processor time that it gets. Neither grows while it waits for its turn.
"""

import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from switchboard.common.errors import SwitchboardError
from switchboard.nodes.dataflow.log import NOTICE, Tail, last_words

LOOK_SECONDS = 0.1
_IDLE_SECONDS = 5  # that a node may sleep through at its first start
_SECOND_IDLE_SECONDS = 15
_CPU_SECONDS = 60
_BUILD_SECONDS = 600
_NOTICE_SECONDS = 2
_SLOW_SECONDS = 6
_FAILURE = re.compile(r" (\S+): node (?:exited before initializing|will be restarted \(attempt 2\))")
_SPAWNED = re.compile(r"^\S+ DEBUG (\S+): spawned node with pid (\d+)", re.MULTILINE)
_CONNECTED = re.compile(r"^\S+ INFO (\S+): node is ready", re.MULTILINE)
_BUILDING = re.compile(r"^(\S+): INFO +running build command", re.MULTILINE)


class _Effort:
    """What a node's processes have done since it was spawned."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.cpu = 0.0
        self.idle = 0.0

    def sample(self) -> None:
        with suppress(psutil.Error):  # dora reports a node that has ended
            node = psutil.Process(self.pid)
            family = [node, *node.children(recursive=True)]
            cpu = sum(sum(process.cpu_times()[:4]) for process in family)
            states = {process.status() for process in family}
            wants_a_turn = bool(states & {psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP})
            if not wants_a_turn and cpu - self.cpu < LOOK_SECONDS / 4:
                self.idle += LOOK_SECONDS
            self.cpu = cpu


class Startup:
    """One start of dora. `hangs` counts the earlier ones at which each node did not connect.

    `worker` gives the process that works for one that dora spawned.
    """

    def __init__(
        self, log: Path, nodes: dict[str, dict[str, Any]], hangs: Counter[str], worker: Callable[[int], int]
    ) -> None:
        self.worker = worker
        self.tail = Tail(log)
        self.nodes = nodes
        self.hangs = hangs
        self.text = ""
        self.efforts: dict[str, _Effort] = {}
        self.began = self.told = time.monotonic()
        self.over = False
        self.failures: dict[str, str] = {}  # why each of these nodes cannot start
        self.hung: list[str] = []

    def look(self) -> None:
        if self.over or self.failures or self.hung:
            return
        self.text += self.tail.read()
        text, ready, _ = self.text.partition("all nodes are ready")
        if failure := _FAILURE.search(text):
            self.failures[failure[1]] = self._why_ended(text, failure[1])
        elif ready:
            self.over = True
        elif pids := dict(_SPAWNED.findall(text)):
            connected = _CONNECTED.findall(text)
            self._await({id: self.worker(int(pid)) for id, pid in pids.items() if id not in connected})
        else:
            self._await_build(_BUILDING.findall(text))

    def _why_ended(self, text: str, id: str) -> str:
        if "startup_timeout" in self.nodes.get(id, {}) and "process killed: startup_timeout" in text:
            return "It does not connect within its `startup_timeout`."
        said = last_words(text, id) or "it printed nothing. A Python agent ends with `agent.serve()`."
        return f"It exits as it starts: {said}"

    def _await_build(self, building: list[str]) -> None:
        what = f"the build of '{building[-1]}'" if building else "dora to spawn the nodes"
        waited = time.monotonic() - self.began
        if waited > _BUILD_SECONDS:
            raise SwitchboardError(f"{_BUILD_SECONDS} s were not enough for {what}. See its output above.")
        if waited > (_NOTICE_SECONDS if building else _SLOW_SECONDS):
            self._repeat(f"Waiting for {what}.")

    def _await(self, pids: dict[str, int]) -> None:
        for id, pid in pids.items():
            if id not in self.efforts or self.efforts[id].pid != pid:
                self.efforts[id] = _Effort(pid)
            self.efforts[id].sample()
        # A new start would only set back a node that is still at work.
        if pids and all(map(self._is_hung, pids)):
            return self._give_up(list(pids))
        slow = time.monotonic() - self.began > _SLOW_SECONDS
        if named := [id for id in pids if slow or self.efforts[id].idle > _NOTICE_SECONDS]:
            self._repeat(f"Waiting for {', '.join(map(repr, named))} to connect.")

    def _is_hung(self, id: str) -> bool:
        if "startup_timeout" in self.nodes.get(id, {}):  # dora holds it to that
            return False
        effort = self.efforts[id]
        idle_limit = _SECOND_IDLE_SECONDS if self.hangs[id] else _IDLE_SECONDS
        return effort.idle > idle_limit or effort.cpu > _CPU_SECONDS

    def _give_up(self, ids: list[str]) -> None:
        self.hung = ids
        for id in ids:
            if self.hangs[id]:
                self.failures[id] = (
                    "It was started twice, and did not connect. "
                    "If it needs longer, give its node a `startup_timeout` in dataflow.yml."
                )
            else:
                print(f"{NOTICE}The node '{id}' did not connect, and is started again.", flush=True)

    def _repeat(self, notice: str) -> None:
        """Again and again, for the commands that join the wait."""
        if time.monotonic() - self.told > _NOTICE_SECONDS:
            self.told = time.monotonic()
            print(f"{NOTICE}{notice}", flush=True)
