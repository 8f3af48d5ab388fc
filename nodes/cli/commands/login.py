"""Log an agent in to its hosted MCP servers, in a browser."""

import click

from switchboard.nodes.cli.command import command


@command("notion")
@click.argument("agent", help="an agent's id, or its YAML file")
@click.option("--logout", is_flag=True, help="revoke and delete the agent's tokens")
def login(agent: str, logout: bool) -> None:
    import asyncio

    from switchboard.nodes.cli import logins  # the MCP SDK takes most of a second to import

    file = logins.agent_file(agent)
    asyncio.run(logins.log_out(file) if logout else logins.log_in(file))
