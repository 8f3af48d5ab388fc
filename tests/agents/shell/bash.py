"""Runs a command in real bash, with a value wherever it has §."""

import os
import subprocess
import tempfile
from pathlib import Path

from switchboard import Template
from switchboard.agents.shell.scanner import scan
from switchboard.agents.shell.script import to_script, with_values
from switchboard.agents.shell.syntax import HOLE


def template(command, value, chosen=False):
    parts = command.split("§")
    return Template(parts, [value] * (len(parts) - 1), [chosen] * (len(parts) - 1))


def run(command, value, cwd=None, checked=True):
    """`checked=False` leaves the rule out, to show what it prevents."""
    filled = template(command, value)
    script = to_script(filled) if checked else scan(HOLE.join(filled.parts), range(len(filled.values)))[0]
    env = {"PATH": f"{cwd}/bin:{os.environ['PATH']}", "HOME": str(cwd), "LC_ALL": "C.UTF-8", "SHELL": "bash"}
    with tempfile.NamedTemporaryFile() as file:
        argv = ["bash", "-c", with_values(script, filled.values, Path(file.name)), "bash"]
        return subprocess.run(argv, capture_output=True, cwd=cwd, env=env, stdin=subprocess.DEVNULL)
