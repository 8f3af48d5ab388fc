"""Testing an agent's actions with no dataflow. pytest finds the `dataflow` fixture by itself."""

from switchboard.common.llm.exchange import ToolCall
from switchboard.nodes.testing.harness import Harness

__all__ = ["Harness", "ToolCall"]
