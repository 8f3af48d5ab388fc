#!/usr/bin/env python3
"""Runs, tests and measures Switchboard from a checkout. Needs only Python 3.11, and sets up .venv itself.

python3 xtask.py run ["request"]            ask one thing or, without a request, start the workbench
python3 xtask.py test [--external] [ARGS]   pytest; --external is the suite on real outside programs
python3 xtask.py lint                       ruff, mypy, import-linter, deptry, and the workbench's checks
python3 xtask.py bench [ARGS]               python -m benchmarks ARGS
python3 xtask.py eval ARGS                  python -m benchmarks.planning ARGS
python3 xtask.py setup                      only set up .venv, for tests and lint
"""

import sys

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"Switchboard needs Python 3.11 or newer. This is {sys.version.split()[0]}.")

import json
import os
import re
import shutil
import subprocess
import tomllib
import venv
from importlib.metadata import Distribution, distributions
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn
from urllib.parse import unquote

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / "bin"
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PROJECT = PYPROJECT["project"]
EXTRAS = tuple(PROJECT["optional-dependencies"])
LINTERS = (
    ["ruff", "check", "."],
    ["ruff", "format", "--check", "."],
    ["mypy"],
    ["lint-imports"],
    ["deptry", "common", "router", "nodes", "agents"],
    [str(ROOT / ".ci" / "check-workbench")],
)


def name_of(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def installed() -> dict[str, Distribution]:
    folders = [str(folder) for folder in VENV.glob("lib/*/site-packages")]
    return {name_of(each.name): each for each in distributions(path=folders)}


def belongs_here(ours: Distribution | None) -> bool:
    """False for a .venv that was moved or copied with its checkout, or whose Python is gone."""
    origin = json.loads(ours.read_text("direct_url.json") or "{}").get("url") if ours else None
    return (BIN / "python").exists() and (not origin or unquote(origin) == f"file://{ROOT}")


def is_complete(have: dict[str, Distribution], requirements: list[str]) -> bool:
    if not {PROJECT["name"], *map(name_of, requirements)} <= have.keys():
        return False
    pins = {
        name_of(pin): pin.partition("==")[2] for pin in PYPROJECT["tool"]["uv"]["constraint-dependencies"]
    }
    points = have[PROJECT["name"]].entry_points
    groups = {
        group: {each.name: each.value for each in points.select(group=group)}
        for group in PROJECT["entry-points"]
    }
    current = all(have[name].version == version for name, version in pins.items() if version and name in have)
    return current and groups == PROJECT["entry-points"]


def setup(group: str = "", extras: tuple[str, ...] = ()) -> None:
    """Installs what is missing. A .venv that has it all is left alone."""
    requirements = [*PROJECT["dependencies"], *PYPROJECT["dependency-groups"].get(group, ())]
    requirements += [each for extra in extras for each in PROJECT["optional-dependencies"][extra]]
    have = installed()
    if not belongs_here(have.get(PROJECT["name"])):
        print("Setting up .venv. This happens once.", file=sys.stderr)
        venv.create(VENV, clear=True, symlinks=True)
    elif is_complete(have, requirements):
        return
    install_uv()
    target = f".[{','.join(extras)}]" if extras else "."
    groups = ["--group", group] if group in PYPROJECT["dependency-groups"] else []
    call(
        BIN / "uv",
        "pip",
        "install",
        "--quiet",
        "--compile-bytecode",
        "-p",
        BIN / "python",
        "-e",
        target,
        *groups,
    )


def find_pip() -> list[str | Path]:
    """Debian's Python comes without `ensurepip`, but may have a pip of its own."""
    if (
        "pip" in installed()
        or not subprocess.run([BIN / "python", "-m", "ensurepip"], capture_output=True).returncode
    ):
        return [BIN / "python", "-m", "pip"]
    if not find_spec("pip"):
        sys.exit("This Python has no pip. On Debian or Ubuntu: apt install python3-venv")
    return [sys.executable, "-m", "pip", "--python", BIN / "python"]


def install_uv() -> None:
    pip = find_pip()
    if not (BIN / "uv").exists():
        call(*pip, "install", "--quiet", "--disable-pip-version-check", "uv")
    # uv does not read pip's settings, and a mirror set there is meant for both.
    config = subprocess.run([*pip, "config", "list"], capture_output=True, text=True).stdout
    if (index := re.findall(r"\.index-url='(.+)'", config)) and "UV_INDEX_URL" not in os.environ:
        os.environ.setdefault("UV_DEFAULT_INDEX", index[0])


def call(*command: str | Path) -> None:
    if code := subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        sys.exit(f"`{' '.join(map(str, command))}` failed with exit code {code}.")


def become(program: str, *args: str) -> NoReturn:
    """Replaces this process, so that Ctrl-C and the exit code are the program's own."""
    os.execv(BIN / program, [str(BIN / program), *args])


def module(name: str, args: list[str]) -> NoReturn:
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    become("python", "-m", name, *args)


def test(args: list[str]) -> NoReturn:
    external = "--external" in args
    args = [arg for arg in args if arg != "--external"]
    if shutil.which("npm"):  # without it, the tests that need these tools are skipped
        call(ROOT / ".ci" / "install-test-tools", *["--external"] * external)
    os.chdir(ROOT)
    if external:
        module("pytest", ["-m", "external", *args])
    module("pytest", args or ["-n", "4", "--dist", "loadfile"])  # also on two cores, since tests wait a lot


def main(task: str = "", *rest: str) -> int:
    args = list(rest)
    if task == "run":
        setup()
        become("switchboard", "ask" if any(not arg.startswith("--") for arg in args) else "up", *args)
    if task == "eval":
        setup()
        module("benchmarks.planning", args)
    if task == "bench":
        setup("bench")
        module("benchmarks", args)
    if task not in ("test", "lint", "setup"):
        print(__doc__)
        return 0 if task in ("", "-h", "--help") else 2
    setup("dev", EXTRAS)
    if task == "test":
        test(args)
    commands = LINTERS if task == "lint" else ()
    return max([subprocess.call([BIN / tool, *options], cwd=ROOT) for tool, *options in commands], default=0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
