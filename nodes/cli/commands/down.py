"""Stop the dataflow. Its next start resumes unfinished runs."""

from switchboard.common.paths import project_dir
from switchboard.nodes.cli.command import command
from switchboard.nodes.dataflow.launcher import Launcher
from switchboard.nodes.dataflow.terminal import note


@command()
def down() -> None:
    note("Stopped." if Launcher(project_dir()).down() else "No dataflow is running in this folder.")
