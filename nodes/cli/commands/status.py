"""Show the nodes, agents and open runs."""

import time
from typing import Any

from switchboard.common.errors import SwitchboardError
from switchboard.common.paths import STATE, project_dir
from switchboard.common.process.running_nodes import find_nodes
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put, put_json, put_table
from switchboard.nodes.cli.display.team import is_faulty, workbench_link
from switchboard.nodes.dataflow.api import Unreachable
from switchboard.nodes.dataflow.launcher import Launcher
from switchboard.nodes.dataflow.log import LOG, notices
from switchboard.nodes.dataflow.waits import Wait

_STATUS_SECONDS = 15


@command("--json")
@options.as_json
def status(as_json: bool) -> None:
    launcher = Launcher(project_dir())
    nodes = [{"id": node.id, "pid": node.process.pid} for node in find_nodes(launcher.project)]
    state: dict[str, Any] = {"ready": False, "agents": []}
    if nodes:
        try:
            state = _state(launcher)
        except SwitchboardError as error:
            state["error"] = str(error)
    if as_json:
        return put_json(state | {"nodes": nodes})
    if not nodes:
        return put("No dataflow is running in this folder.")
    agents = {agent["id"]: agent for agent in state["agents"]}
    pids = {node["id"]: node["pid"] for node in nodes}
    rows = [[id, pids.get(id, "-"), _agent_state(agents.get(id))] for id in pids | agents]
    put_table([["NODE", "PID", "STATE"], *rows])
    if not state["ready"]:
        return put(f"\n{state.get('error') or 'The dataflow is starting.'}")
    paused = " Paused." if state["paused"] else ""
    put(f"\nRuns: {state['running']} running, {state['waiting']} waiting.{paused}")
    if state["error"]:
        put(state["error"])
    for schedule in state["schedules"]:
        due = time.strftime("next at %Y-%m-%d %H:%M:%S %Z", time.localtime(schedule["next"]))
        put(f"Schedule {schedule['name']}: {schedule['error'] or due}")
    put(f"Workbench: {workbench_link(launcher)}")


def _state(launcher: Launcher) -> dict[str, Any]:
    wait = Wait(launcher.project, _STATUS_SECONDS)
    try:
        return launcher.api.status(wait)
    except Unreachable as error:
        wait.look(str(error))
        awaited = notices(launcher.log_tail(1))
        raise Unreachable(" ".join([str(error), *awaited, f"See {STATE}/{LOG}."])) from None


def _agent_state(agent: dict[str, Any] | None) -> str:
    if agent and agent["error"]:
        return f"{'unavailable' if is_faulty(agent) else 'unused'}: {agent['error']}"
    return f"{agent['busy']} busy, {agent['queued']} queued" if agent else "up"
