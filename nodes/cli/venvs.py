"""Builds an agent's own virtual environment."""

import site
import subprocess
import sys
import sysconfig
from pathlib import Path

from switchboard.common.errors import SwitchboardError
from switchboard.common.paths import state_dir
from switchboard.nodes.dataflow.waits import announced

_NODE_SCRIPT = """#!/bin/sh
exec "$(dirname "$0")/python" -P -c 'from switchboard.common.sdk.launch import main; main()' "$@"
"""


def build_venv(folder: Path, packages: list[str]) -> None:
    """The agent's own packages come first, and Switchboard's, with the SDK, after them."""
    from uv import find_uv_bin

    python = folder / "bin" / "python"
    state_dir()
    steps = []
    if not python.exists():
        steps.append(["venv", "--no-project", "--python", sys.executable, str(folder)])
    if packages:
        steps.append(["pip", "install", "--python", str(python), *packages])
    for step in steps:
        with announced(f"Installing {' '.join(packages)} in {folder}."):
            failed = subprocess.call([find_uv_bin(), "--quiet", *step])
        if failed:
            raise SwitchboardError(f"Could not install {' '.join(packages)} in {folder}.")
    link = "".join(f"import site; site.addsitedir({path!a})\n" for path in site.getsitepackages())
    Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}), "switchboard.pth").write_text(link)
    python.with_name("switchboard-node").write_text(_NODE_SCRIPT)
    python.with_name("switchboard-node").chmod(0o755)
