"""An MCP server with awkward tools."""

import os

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("toy", log_level="ERROR")


@server.tool()
async def calc(op: str, n: int, ctx: Context) -> dict[str, int]:
    await ctx.report_progress(1, 2, "Halfway")
    return {"value": -n if op == "neg" else n}


@server.tool()
def die() -> None:
    os._exit(1)


server.run()
