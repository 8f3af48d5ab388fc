"""`switchboard-node NAME [ARGS]` starts a built-in node, and `switchboard-node FILE.py` a user's agent.

A console script keeps the project's folder off `sys.path`, where a user's file could hide a library.
"""

import gc
import os
import sys
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Any

from switchboard.common.errors import describe, did_you_mean

# These need no numpy, and load no code of a user's or a plugin's that might.
_SELF_CONTAINED = {
    "switchboard.router.main",
    "switchboard.nodes.client.main",
    "switchboard.nodes.model.main",
    "switchboard.nodes.observers.status",
    "switchboard.nodes.observers.record",
    "switchboard.agents.file_op",
    "switchboard.agents.notify",
    "switchboard.agents.react",
    "switchboard.agents.rss",
    "switchboard.agents.shell",
    "switchboard.agents.web_search",
}
# dora would set 8 MB aside in each. Only their descriptors use it, since other rows go through its daemon.
_SHARED_BYTES = 256 << 10


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit("Usage: switchboard-node NAME|FILE.py, as the `path` and `args` of a node in dataflow.yml.")
    del sys.argv[0]
    if sys.argv[0] == "--unavailable":  # the launcher's stand-in for an agent that cannot start
        return _stand_in(sys.argv[1])
    if sys.argv[0].endswith(".py"):
        return _run_file(sys.argv[0])
    nodes = _installed()
    if sys.argv[0] not in nodes.names:
        sys.exit(f"Unknown node '{sys.argv[0]}'. {did_you_mean(sys.argv[0], nodes.names)}")
    load(nodes[sys.argv[0]])()


@cache
def _installed() -> EntryPoints:
    return entry_points(group="switchboard.nodes")


def is_self_contained(name: object) -> bool:
    return any(node.name == name and node.module in _SELF_CONTAINED for node in _installed())


def load(node: EntryPoint) -> Any:
    """A node's main function."""
    if node.module in _SELF_CONTAINED:
        os.environ.setdefault("DORA_NODE_SHM_POOL_SIZE", str(_SHARED_BYTES))
        import_leanly(node.module)
        _use_plain_allocator()
    return node.load()


def _use_plain_allocator() -> None:
    """pyarrow's own takes whole 2 MB pages, for arrays that are small and soon gone."""
    import pyarrow

    pyarrow.set_memory_pool(pyarrow.system_memory_pool())


def import_leanly(*modules: str) -> None:
    """pyarrow and httpx2 load numpy and a command line if they can, which doubles a node's start.

    pyarrow looks only once, so it stays without numpy for the life of the process.
    """
    unused = [name for name in ("numpy", "httpx2._main") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(unused))  # type: ignore[arg-type]
    gc.disable()
    try:
        for module in (*modules, "switchboard.common.link"):
            import_module(module)
    finally:
        gc.enable()
        for name in unused:
            del sys.modules[name]


def run_as_program(path: str) -> dict[str, Any]:
    """Runs an agent's file, which may import those beside it. Returns its names."""
    import runpy

    sys.path.append(os.path.dirname(os.path.abspath(path)))
    return runpy.run_path(path, run_name="__main__")


def _run_file(path: str) -> None:
    """A file that fails before it connects would stop the dataflow. It becomes an unavailable agent."""
    import traceback

    try:
        run_as_program(path)
    except (Exception, SystemExit) as failure:
        if isinstance(failure, SystemExit) and not failure.code:
            return
        traceback.print_exc()
        _stand_in(f"{path}: {describe(failure)}")


def _stand_in(error: str) -> None:
    from switchboard.common.errors import SwitchboardError
    from switchboard.common.link import connect
    from switchboard.common.sdk.agent import Agent

    async def fail() -> None:
        raise SwitchboardError(error)

    names = [name.removeprefix("result_") for name in connect().outputs if name.startswith("result_")]
    Agent(names[0], "This agent could not start.").serve(fail)
