"""Switchboard's public API. Each name loads on first use, so importing this costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from switchboard.common.errors import StepError as StepError
    from switchboard.common.files.diffs import unified_diff as unified_diff
    from switchboard.common.protocol.messages import Entry as Entry
    from switchboard.common.protocol.messages import Example as Example
    from switchboard.common.protocol.messages import FlowMessage as FlowMessage
    from switchboard.common.protocol.messages import NodeDescriptor as NodeDescriptor
    from switchboard.common.protocol.messages import Preview as Preview
    from switchboard.common.protocol.messages import Prompt as Prompt
    from switchboard.common.protocol.messages import Template as Template
    from switchboard.common.protocol.messages import WorkflowLog as WorkflowLog
    from switchboard.common.sdk.agent import Agent as Agent
    from switchboard.common.sdk.context import Context as Context
    from switchboard.common.sdk.driver import Driver as Driver
    from switchboard.common.sdk.driver import Result as Result

_NAMES = {
    "common.sdk.driver": ("Driver", "Result"),
    "common.errors": ("StepError",),
    "common.files.diffs": ("unified_diff",),
    "common.protocol.messages": (
        "Entry",
        "Example",
        "FlowMessage",
        "NodeDescriptor",
        "Preview",
        "Prompt",
        "Template",
        "WorkflowLog",
    ),
    "common.sdk.agent": ("Agent",),
    "common.sdk.context": ("Context",),
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'switchboard' has no attribute {name!r}")
    return getattr(import_module(f"switchboard.{_MODULES[name]}"), name)
