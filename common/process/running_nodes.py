"""Finds the nodes of a project's dataflow on this machine, whoever started them."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

SEAT = "seat.sh"  # what dora runs in place of a node that is forked


class NodeProcess(NamedTuple):
    id: str
    dataflow: str
    spawned: psutil.Process  # by dora

    @property
    def process(self) -> psutil.Process:
        """The one that does the work. For a seat, that is the supervisor's fork in its process group."""
        with suppress(psutil.Error, OSError):
            if SEAT in self.spawned.cmdline():
                for child in self.spawned.parents()[1].children():
                    if _group(child) == self.spawned.pid and child.name() == self.spawned.cmdline()[-1]:
                        return child
        return self.spawned


def find_nodes(project: Path) -> list[NodeProcess]:
    """The router or the client works in the project's folder, and the other nodes are its siblings."""
    folder = str(project.resolve())
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == folder and (hub := _node(process)) and hub.id in ("router", "client"):
                siblings = map(_sibling, psutil.Process(process.ppid()).children())
                return [node for node in siblings if node and node.dataflow == hub.dataflow]
    return []


def command_of(process: psutil.Process | None) -> list[str]:
    """Empty for a process that has ended, which any may do at any moment."""
    with suppress(psutil.Error):
        return process.cmdline() if process else []
    return []


def parent_of(process: psutil.Process | None) -> psutil.Process | None:
    with suppress(psutil.Error):
        return process.parent() if process else None
    return None


def _sibling(process: psutil.Process) -> NodeProcess | None:
    """macOS hides the environment of its own programs, so a node run by sh is known by what it started."""
    if node := _node(process):
        return node
    with suppress(psutil.Error):
        for child in process.children(recursive=True):
            if node := _node(child):
                return node._replace(spawned=process)
    return None


def _node(process: psutil.Process) -> NodeProcess | None:
    with suppress(psutil.Error):
        config = process.environ().get("DORA_NODE_CONFIG", "")
        fields = dict(re.findall(r"^(node_id|dataflow_id): '?([^'\n]+)", config, re.MULTILINE))
        if len(fields) == 2:
            return NodeProcess(fields["node_id"], fields["dataflow_id"], process)
    return None


def _group(process: psutil.Process) -> int | None:
    with suppress(ProcessLookupError):
        return os.getpgid(process.pid)
    return None
