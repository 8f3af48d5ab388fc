"""What `agent.serve()` means here: to start a node, or nothing, since its file is only being imported."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any

instead: ContextVar[Callable[[Any], None] | None] = ContextVar("instead", default=None)
"""Takes the agent in place of a node, for whoever runs its file as the program."""
has_begun = False  # this process is a node already


def is_only_imported() -> bool:
    """A node's program may be nothing but `import my_agent`, so not every import counts."""
    modules = [frame for frame in _frames() if frame.f_code.co_name == "<module>"]
    names = [frame.f_globals.get("__name__") for frame in modules]
    if has_begun or "__mp_main__" in names:  # a child of multiprocessing inherits the node's variables
        return True
    if not modules or names[0] == "__main__":
        return False
    return "DORA_NODE_CONFIG" not in os.environ or any(_has_agent(each.f_code) for each in modules[1:])


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        yield frame
        frame = frame.f_back


def _has_agent(code: CodeType) -> bool:
    """Whether an importer goes on to make or serve an agent itself."""
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return not {"Agent", "serve"}.isdisjoint(code.co_names) or any(map(_has_agent, inner))
