"""The client node: HTTP, SSE, MCP and the workbench, as views of one set of operations."""
