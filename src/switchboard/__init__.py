"""Switchboard's public API, with the modules beside this file. Each name here loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from switchboard.common.errors import InputError as InputError
    from switchboard.common.errors import ModelError as ModelError
    from switchboard.common.errors import StepError as StepError
    from switchboard.common.errors import SwitchboardError as SwitchboardError
    from switchboard.common.files.diffs import unified_diff as unified_diff
    from switchboard.common.protocol.messages import ADVANCED as ADVANCED
    from switchboard.common.protocol.messages import Entry as Entry
    from switchboard.common.protocol.messages import Example as Example
    from switchboard.common.protocol.messages import FlowMessage as FlowMessage
    from switchboard.common.protocol.messages import NodeDescriptor as NodeDescriptor
    from switchboard.common.protocol.messages import Preview as Preview
    from switchboard.common.protocol.messages import Prompt as Prompt
    from switchboard.common.protocol.messages import Risk as Risk
    from switchboard.common.protocol.messages import Template as Template
    from switchboard.common.protocol.messages import WorkflowLog as WorkflowLog
    from switchboard.common.sdk.agent import Agent as Agent
    from switchboard.common.sdk.context import Context as Context
    from switchboard.common.sdk.driver import Driver as Driver
    from switchboard.common.sdk.driver import Result as Result
    from switchboard.common.values.files import File as File
    from switchboard.common.values.files import Image as Image
    from switchboard.nodes.caller.async_client import AsyncClient as AsyncClient
    from switchboard.nodes.caller.client import Client as Client
    from switchboard.nodes.caller.outcomes import Run as Run
    from switchboard.nodes.caller.outcomes import RunError as RunError
    from switchboard.nodes.caller.outcomes import RunFailed as RunFailed
    from switchboard.nodes.caller.outcomes import RunWaiting as RunWaiting
    from switchboard.nodes.caller.outcomes import Step as Step
    from switchboard.nodes.dataflow.waits import Unavailable as Unavailable
else:  # a type checker that saw `__getattr__` would accept any misspelt name
    _NAMES = {
        "common.errors": ["InputError", "ModelError", "StepError", "SwitchboardError"],
        "common.files.diffs": ["unified_diff"],
        "common.protocol.messages": [
            "ADVANCED",
            "Entry",
            "Example",
            "FlowMessage",
            "NodeDescriptor",
            "Preview",
            "Prompt",
            "Risk",
            "Template",
            "WorkflowLog",
        ],
        "common.sdk.agent": ["Agent"],
        "common.sdk.context": ["Context"],
        "common.sdk.driver": ["Driver", "Result"],
        "common.values.files": ["File", "Image"],
        "nodes.caller.async_client": ["AsyncClient"],
        "nodes.caller.client": ["Client"],
        "nodes.caller.outcomes": ["Run", "RunError", "RunFailed", "RunWaiting", "Step"],
        "nodes.dataflow.waits": ["Unavailable"],
    }
    _MODULES = {name: module for module, names in _NAMES.items() for name in names}
    __all__ = sorted(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'switchboard' has no attribute {name!r}")
        return getattr(import_module(f"switchboard.{_MODULES[name]}"), name)

    def __dir__():
        return __all__
