"""Changes a project's agents: their files, dataflow.yml, and the dataflow that is running."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from switchboard.common.locks import PAUSE
from switchboard.common.paths import project_dir
from switchboard.nodes.cli.display.output import put
from switchboard.nodes.cli.display.team import tell_unavailable
from switchboard.nodes.dataflow.api import Api, check_journal, route
from switchboard.nodes.dataflow.launcher import Launcher
from switchboard.nodes.dataflow.terminal import note, tell
from switchboard.nodes.dataflow.wiring import FILE, Dataflow

SCAFFOLD = Path(__file__).with_name("scaffold")


def agents_folder() -> Path:
    """The project's, by its path from the caller's folder."""
    return Path(os.path.relpath(project_dir() / "agents"))


def create_file(path: Path, text: str) -> bool:
    if path.exists():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return True


def remove_agent(dataflow: Dataflow, id: str) -> None:
    if "yaml-node" in str(dataflow.nodes.get(f"{id}-node", {}).get("args")):
        dataflow.remove(f"{id}-node")
    dataflow.remove(id)


@contextmanager
def editing(project: Path) -> Iterator[tuple[Dataflow, list[str]]]:
    """Saves the edit and, once running steps have ended, restarts the dataflow, which resumes its runs.

    The lines that describe the edit are printed only once it is saved.
    """
    launcher = Launcher(project)
    with launcher.lease("edit.lock", fcntl.LOCK_EX):
        dataflow = Dataflow.of(project)
        changes: list[str] = []
        yield dataflow, changes
        dataflow.anchor(project)
        dataflow.save(project)
        put("\n".join(changes))
        if not launcher.running():
            return
        launcher.wait_ready()
        api = launcher.api
        before = api.get(route("status"))
        if before["temporary"]:
            return tell("The change applies from the next command that starts a dataflow.")
        dataflow.check()
        known = [agent for agent in before["agents"] if agent["error"]]
        try:
            with launcher.lease(PAUSE, fcntl.LOCK_EX):
                _drain(api)
                launcher.restart(build=any("build" in node for node in dataflow.nodes.values()))
                if before["paused"]:  # a user's pause would end with the old nodes
                    api.post(route("pause"))
        except KeyboardInterrupt:
            tell(f"{FILE} is saved, and applies from the dataflow's next start.")
            raise
        tell_unavailable([agent for agent in api.get(route("status"))["agents"] if agent not in known])
        note("The change is live.")


def _drain(api: Api) -> None:
    """Each step's timeout bounds this, unless the journal cannot be written."""
    told = ""
    while True:
        status = api.get(route("status"))
        if not status["in_flight"]:
            return
        check_journal(status)
        notice = status["error"] or f"Waiting for running steps to end ({status['in_flight']})."
        if notice != told:
            note(notice)
        told = notice
        time.sleep(0.1)
