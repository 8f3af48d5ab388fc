"""What is said about a running dataflow and its agents."""

from contextlib import suppress
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.paths import project_dir
from switchboard.nodes.dataflow.launcher import Launcher
from switchboard.nodes.dataflow.terminal import tell

_NEED_SETUP = ("notify",)  # these can do nothing until config.toml has their section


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


def workbench_link(launcher: Launcher) -> str:
    return "{url}/#token={token}".format(**launcher.api.endpoint())
