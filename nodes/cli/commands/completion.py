"""Print the script that completes commands, options, runs and files in a shell."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put

_SHELLS = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete)}


@command("bash > ~/.local/share/bash-completion/completions/switchboard", finds_project=False)
@click.argument("shell", type=click.Choice(list(_SHELLS)), help="the shell")
def completion(shell: str) -> None:
    root = click.get_current_context().find_root().command
    put(_SHELLS[shell](root, {}, "switchboard", "_SWITCHBOARD_COMPLETE").source())
