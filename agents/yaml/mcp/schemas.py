"""Checks each tool's schemas as a server lists them. The SDK would refuse the whole list for one of them."""

from typing import Any

from mcp.client import MCPMessage, SendNext

from switchboard.common.text import one_line
from switchboard.common.values.validation import validator_for


class SchemaCheck:
    """Middleware for the SDK's client."""

    def __init__(self) -> None:
        self.faults: dict[str, str] = {}  # why a tool's input cannot be checked, by its name

    async def __call__(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        result = await call_next(message)
        if message.method == "tools/list":
            for tool in result.get("tools", []):
                self.check(tool)
        return result

    def check(self, tool: dict[str, Any]) -> None:
        schema = tool.get("inputSchema") or {}
        if fault := _fault(schema):
            self.faults[tool["name"]], schema = fault, {}
        else:
            self.faults.pop(tool["name"], None)
        tool["inputSchema"] = schema | {"type": "object"}
        # The SDK would only find this one broken once the tool has run, and then throw the result away.
        output = tool.get("outputSchema")
        if output is not None and (_fault(output) or "type" not in output):
            del tool["outputSchema"]


def _fault(schema: Any) -> str:
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        return "it does not describe an object"
    try:
        validator_for(schema)
    except ValueError as error:
        return one_line(str(error).partition("\n")[0], 300)
    return ""
