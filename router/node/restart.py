"""Ends a hung agent's process, so that dora starts it again."""

from contextlib import suppress

from switchboard.common.link import Link


def restart_node(link: Link, worker: str) -> bool:
    """False for a node that dora would not restart, or that runs on another machine."""
    import psutil

    from switchboard.common.paths import project_dir
    from switchboard.common.process.running_nodes import find_nodes

    name = link.source(f"result_{worker}")
    if any(node["id"] == name and node.get("restart_policy", "never") != "never" for node in link.nodes()):
        for node in find_nodes(project_dir()):
            if node.id == name and node.dataflow == link.dataflow_id:
                with suppress(psutil.Error):
                    node.process.kill()
                    return True
    return False
