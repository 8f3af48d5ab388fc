"""The Switchboard SDK. Names load on first use, so that the CLI does not pay for pyarrow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from common.agent import Agent
    from common.context import Context
    from common.errors import StepError
    from common.protocol import Entry, Example, FlowMessage, NodeDescriptor, Prompt, Template, WorkflowLog

__all__ = [
    "Agent",
    "Context",
    "Entry",
    "Example",
    "FlowMessage",
    "NodeDescriptor",
    "Prompt",
    "StepError",
    "Template",
    "WorkflowLog",
]
_MODULES = {"Agent": "agent", "Context": "context", "StepError": "errors"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'common' has no attribute {name!r}")
    return getattr(import_module(f"common.{_MODULES.get(name, 'protocol')}"), name)
