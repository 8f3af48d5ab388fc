"""Start the dataflow and the workbench."""

import os
import re
import time
import webbrowser
from contextlib import nullcontext

import click

from switchboard.common.errors import SwitchboardError
from switchboard.common.paths import project_dir
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import interactive, put
from switchboard.nodes.cli.display.team import tell_unavailable, workbench_link
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import Launcher
from switchboard.nodes.dataflow.log import LOG
from switchboard.nodes.dataflow.terminal import has_screen, note

_NODE_LINE = re.compile(
    r"^(?:\S+ (?:STDOUT|ERROR|INFO(?= status-node: [0-9])) (?:status-node: )?|(?=\S+ \S+ \S+ \[))(.*)$",
    re.MULTILINE,
)


@command("--detach")
@click.option("-d", "--detach", is_flag=True, help="return once the agents have registered")
@click.option("--no-open", is_flag=True, help="do not open the workbench in a browser")
def up(detach: bool, no_open: bool) -> None:
    launcher = Launcher(project_dir())
    with nullcontext() if detach else launcher.lease("up.lock"):
        launcher.up("" if detach else "up.lock")
        try:
            tell_unavailable(launcher.api.get(route("status"))["agents"])
            link = workbench_link(launcher)
            put(f"Workbench: {link}")
            if interactive() and not no_open and has_screen():
                webbrowser.open(link)
            if not detach:
                note("Ready. Ctrl-C stops it.")
                _print_log(launcher)
        except KeyboardInterrupt:
            launcher.down()
            note("\nStopped.")


def _print_log(launcher: Launcher) -> None:
    """Shows what the nodes print, until the dataflow ends."""
    with open(launcher.state / LOG, encoding="utf-8", errors="replace") as log:
        while launcher.running():
            if log.tell() > os.fstat(log.fileno()).st_size:  # the runner has rotated it
                log.seek(0)
            for line in _NODE_LINE.findall(log.read()):
                note(line)
            time.sleep(0.1)
    if launcher.exit_code():
        raise SwitchboardError(f"The dataflow ended by itself. From its log:\n{launcher.log_tail(10)}")
