"""The nodes that are not agents, and the CLI."""
