"""The commands for the dataflow as a whole."""

import os
import re
import sys
import time
import webbrowser
from argparse import Namespace
from contextlib import nullcontext, suppress
from typing import Any

from switchboard.common.errors import InputError, SwitchboardError
from switchboard.common.paths import STATE, project_dir
from switchboard.common.process.running_nodes import find_nodes
from switchboard.common.terminal import interactive, put, put_json, put_table, tell
from switchboard.nodes.dataflow.api import Unreachable, route
from switchboard.nodes.dataflow.launcher import Launcher
from switchboard.nodes.dataflow.log import LOG, notices
from switchboard.nodes.dataflow.waits import Wait

_STATUS_SECONDS = 15
_NEED_SETUP = ("notify",)  # these can do nothing until config.toml has their section
_NODE_LINE = re.compile(
    r"^(?:\S+ (?:STDOUT|ERROR|INFO(?= status-node: [0-9])) (?:status-node: )?|(?=\S+ \S+ \S+ \[))(.*)$",
    re.MULTILINE,
)


def up(args: Namespace) -> None:
    launcher = Launcher(project_dir())
    with nullcontext() if args.detach else launcher.lease("up.lock"):
        launcher.up("" if args.detach else "up.lock")
        try:
            tell_unavailable(launcher.api.get(route("status"))["agents"])
            link = _link(launcher)
            put(f"Workbench: {link}")
            if interactive() and not args.no_open and _has_screen():
                webbrowser.open(link)
            if not args.detach:
                tell("Ready. Ctrl-C stops it.")
                _print_log(launcher)
        except KeyboardInterrupt:
            launcher.down()
            tell("\nStopped.")


def down(_: Namespace) -> None:
    tell("Stopped." if Launcher(project_dir()).down() else "No dataflow is running in this folder.")


def status(args: Namespace) -> None:
    launcher = Launcher(project_dir())
    nodes = [{"id": node.id, "pid": node.process.pid} for node in find_nodes(launcher.project)]
    state: dict[str, Any] = {"ready": False, "agents": []}
    if nodes:
        try:
            state = _state(launcher)
        except SwitchboardError as error:
            state["error"] = str(error)
    if args.json:
        return put_json(state | {"nodes": nodes})
    if not nodes:
        return put("No dataflow is running in this folder.")
    agents = {agent["id"]: agent for agent in state["agents"]}
    pids = {node["id"]: node["pid"] for node in nodes}
    rows = [[id, pids.get(id, "-"), _agent_state(agents.get(id))] for id in pids | agents]
    put_table([["NODE", "PID", "STATE"], *rows])
    if not state["ready"]:
        return put(f"\n{state.get('error') or 'The dataflow is starting.'}")
    put(f"\nRuns: {state['running']} running, {state['waiting']} waiting.{' Paused.' * state['paused']}")
    if state["error"]:
        put(state["error"])
    for schedule in state["schedules"]:
        due = time.strftime("next at %Y-%m-%d %H:%M:%S %Z", time.localtime(schedule["next"]))
        put(f"Schedule {schedule['name']}: {schedule['error'] or due}")
    put(f"Workbench: {_link(launcher)}")


def mcp(_: Namespace) -> None:
    from switchboard.nodes.cli.commands.mcp import main

    main()


def is_faulty(agent: dict[str, Any]) -> bool:
    """A built-in agent that nobody has set up yet is unavailable, but that is no fault."""
    if not agent["error"] or agent["id"] not in _NEED_SETUP:
        return bool(agent["error"])
    if not (project_dir() / "config.toml").exists():
        return False
    from switchboard.common.config.settings import load_config

    with suppress(InputError):
        return agent["id"] in load_config().tables
    return True


def tell_unavailable(agents: list[dict[str, Any]]) -> None:
    for agent in filter(is_faulty, agents):
        tell(f"The agent '{agent['id']}' is unavailable: {agent['error']}")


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


def _link(launcher: Launcher) -> str:
    return "{url}/#token={token}".format(**launcher.api.endpoint())


def _has_screen() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def _print_log(launcher: Launcher) -> None:
    """Shows what the nodes print, until the dataflow ends."""
    with open(launcher.state / LOG, encoding="utf-8", errors="replace") as log:
        while launcher.running():
            if log.tell() > os.fstat(log.fileno()).st_size:  # the runner has rotated it
                log.seek(0)
            for line in _NODE_LINE.findall(log.read()):
                tell(line)
            time.sleep(0.1)
    if launcher.exit_code():
        raise SwitchboardError(f"The dataflow ended by itself. From its log:\n{launcher.log_tail(10)}")
