"""`switchboard-node NAME [ARGS]` starts a built-in node, and `switchboard-node FILE.py` a user's agent.

A console script keeps the project's folder off `sys.path`, where an `agents/` of the user's would hide ours.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import entry_points

from switchboard.common.errors import describe, did_you_mean


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit("Usage: switchboard-node NAME|FILE.py, as the `path` and `args` of a node in dataflow.yml.")
    del sys.argv[0]
    if sys.argv[0] == "--unavailable":  # the launcher's stand-in for an agent that cannot start
        return _stand_in(sys.argv[1])
    if sys.argv[0].endswith(".py"):
        return _run_file(sys.argv[0])
    nodes = entry_points(group="switchboard.nodes")
    if sys.argv[0] not in nodes.names:
        sys.exit(f"Unknown node '{sys.argv[0]}'. {did_you_mean(sys.argv[0], nodes.names)}")
    with _lean_imports(sys.argv[0] != "yaml"):  # a YAML agent may run the user's code
        start = nodes[sys.argv[0]].load()
    start()


@contextmanager
def _lean_imports(wanted: bool) -> Iterator[None]:
    """pyarrow and httpx load numpy and a command line if they can, which doubles a node's start."""
    unused = ("numpy", "httpx._main") if wanted else ()
    sys.modules.update(dict.fromkeys(unused))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
        import_module("switchboard.common.link")
    finally:
        gc.enable()
        for name in unused:
            del sys.modules[name]


def _run_file(path: str) -> None:
    """A file that fails before it connects would stop the dataflow. It becomes an unavailable agent."""
    import os
    import runpy
    import traceback

    sys.path.append(os.path.dirname(os.path.abspath(path)))
    try:
        runpy.run_path(path, run_name="__main__")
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
