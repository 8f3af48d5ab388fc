"""Keep the dataflow running across reboots, as a systemd user service."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click

from switchboard.common.config.providers import PROVIDERS
from switchboard.common.config.settings import dotenv_of
from switchboard.common.errors import SwitchboardError
from switchboard.common.paths import project_dir, state_dir, write_atomic
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put
from switchboard.nodes.dataflow.launcher import Launcher
from switchboard.nodes.dataflow.service_unit import Unit
from switchboard.nodes.dataflow.terminal import note, tell


@command("install")
@click.argument(
    "action", type=click.Choice(["install", "show", "remove"]), default="show", help="by default show"
)
def service(action: str) -> None:
    unit = Unit(project_dir().resolve())
    {"install": _install, "show": _show, "remove": _remove}[action](unit)


def _install(unit: Unit) -> None:
    if not shutil.which("systemctl"):
        raise SwitchboardError("This machine has no systemd. Have its own manager run `switchboard up` here.")
    text = _text(unit)
    is_taken = Launcher(unit.project).running() and bool(_systemctl("is-active", unit.name).returncode)
    state_dir(unit.project)  # which marks the folder as the project
    unit.link.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(unit.file, text.encode(), 0o644)
    unit.link.unlink(missing_ok=True)
    unit.link.symlink_to(unit.file)
    put(f"Installed {unit.file}")
    if names := _only_exported(unit.project):
        tell(f"A service does not get this shell's variables. Put these in .env: {', '.join(names)}.")
    if not shutil.which("loginctl") or _run("loginctl", "--no-ask-password", "enable-linger").returncode:
        tell("It runs only while you are logged in, until you run: sudo loginctl enable-linger $USER")
    if (reload := _systemctl("daemon-reload")).returncode:
        return tell(
            f"It starts with your next session, since systemd cannot be reached: {reload.stderr.strip()}"
        )
    if (start := _systemctl("restart", unit.name)).returncode:
        raise SwitchboardError(f"systemd did not start it: {start.stderr.strip()}")
    if is_taken:
        tell("Another dataflow runs here. The service takes over after `switchboard down`.")
    note(f"`switchboard status` shows it, and `journalctl --user -u {unit.name}` its log.")


def _show(unit: Unit) -> None:
    if not unit.file.exists():
        put(_text(unit), end="")
        return tell("\nThis is not installed. `switchboard service install` does that.")
    put(unit.file.read_text("utf-8"), end="")
    state = _systemctl("is-active", unit.name)
    tell(f"\n{unit.file}: {(state.stdout or state.stderr).strip()}")


def _remove(unit: Unit) -> None:
    if not unit.file.exists():
        return note("No service is installed for this project.")
    stop = _systemctl("stop", unit.name)
    unit.link.unlink(missing_ok=True)
    unit.file.unlink()
    _systemctl("daemon-reload")
    put(f"Removed {unit.file}")
    if stop.returncode:
        tell(f"If it still runs, `switchboard down` stops it. systemd said: {stop.stderr.strip()}")


def _text(unit: Unit) -> str:
    return unit.text(os.path.abspath(sys.argv[0]), os.environ.get("PATH", os.defpath))


def _only_exported(project: Path) -> list[str]:
    """The variables that the project may need, and that only this shell has."""
    names = {name for provider in PROVIDERS.values() for name in provider.keys}
    names |= {name for name in os.environ if name.startswith(("SWITCHBOARD_LLM_", "SWITCHBOARD_CLIENT_"))}
    for pattern in ("config.toml", "*.y*ml", "pipelines/**/*.y*ml", "agents/*.y*ml"):
        for file in filter(Path.is_file, project.glob(pattern)):
            names.update(re.findall(r"\$\{(\w+)", file.read_text("utf-8", errors="replace")))
    return sorted((names & os.environ.keys()) - dotenv_of(project).keys() - {"HOME", "PATH", "PWD", "USER"})


def _systemctl(*arguments: str) -> subprocess.CompletedProcess[str]:
    return _run("systemctl", "--user", *arguments)


def _run(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
