"""The files that a model's leave to read or write does not cover: keys, settings and code that would run."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from switchboard import Context, InputError, Risk
from switchboard.agents.shared.workspace import SKILL_FOLDERS, is_private, skill_files
from switchboard.config import project_dir
from switchboard.files import parse_yaml
from switchboard.text import read_text

_INERT = re.compile(r"\.(\w*ignore|gitkeep|editorconfig)")
_PACKAGE = Path(__file__).parents[2]
_MODULES = (".py", ".pyc", ".pth", ".so")
_SCRIPTS = (*_MODULES, ".sh", ".js", ".mjs", ".ts", ".rb", ".pl")


async def confirm_access(ctx: Context, root: Path, path: str, target: Path, risk: Risk) -> None:
    """Asks before a model reads what may hold keys, or changes what would run. `target` is inside `root`."""
    if ctx.author != "model":
        return
    if risk == "read":
        if is_private(root, path, target):
            await ctx.confirm(f"Read {path}? It is a hidden or configuration file, and may hold keys.")
    elif reason := why_guarded(root, path, target):
        await ctx.confirm(f"Change {path}? It is {reason}, so this can run code.", "execute")


def why_guarded(workspace: Path, path: str, target: Path) -> str | None:
    """What makes `path`, which leads to `target`, more than an ordinary file."""
    if _INERT.fullmatch(target.name) and Path(path).name == target.name:
        private = is_private(workspace, os.path.dirname(path), target.parent)
    else:
        private = is_private(workspace, path, target)
    if private:
        return "a hidden or configuration file"
    if _instructs(workspace, path, target):
        return "part of the instructions that later requests obey"
    if any(os.path.exists(folder / "pyvenv.cfg") for folder in (target, *target.parents)):
        return "part of a Python environment"
    # In a checkout, the package's folders are links to other places.
    ours = any(_overlaps(target, place) for place in (_PACKAGE, *_PACKAGE.iterdir()))
    if ours or any(_is_module(target, Path(entry).resolve()) for entry in sys.path):
        return "code that Switchboard loads"
    if _overlaps(target, project_dir() / "dataflow.yml"):  # once it exists, it replaces the bundled one
        return "the dataflow"
    for dataflow, program in _wired():
        if _overlaps(target, dataflow) or _belongs(target, program, workspace):
            return "part of the dataflow or of one of its agents"
    return None


def _instructs(workspace: Path, path: str, target: Path) -> bool:
    """AGENTS.md and skills: by name, through a link, or as a folder that holds them."""
    if {Path(path).name.casefold(), target.name.casefold()} & {"agents.md", "skill.md"}:
        return True
    for folder in {workspace, project_dir()}:
        files = [folder / "AGENTS.md", *skill_files(folder)]
        hidden = (folder / name for name in SKILL_FOLDERS if name.startswith("."))
        if any(_overlaps(target, place) for place in (*hidden, *(file.parent for file in files[1:]))):
            return True
        for file in files:
            is_same = os.path.exists(target) and os.path.exists(file) and file.samefile(target)
            if is_same or _overlaps(target, file):
                return True
    return False


def _overlaps(target: Path, place: Path) -> bool:
    """Without regard to case, as on some file systems."""
    one, other = (Path(name.casefold()) for name in (str(target), os.path.realpath(place)))
    return one.is_relative_to(other) or other.is_relative_to(one)


def _is_module(target: Path, folder: Path) -> bool:
    """Whether an import, even a library's optional one, would find it in this folder."""
    module = target.parent if target.stem == "__init__" else target
    return target.suffix in _MODULES and module.parent == folder


def _belongs(target: Path, program: Path, workspace: Path) -> bool:
    """An agent's folder is its own. Among the user's other files, it has only those that it may load."""
    if not os.path.isfile(program):
        return False
    folder = program.parent.resolve()
    if _overlaps(target, program) or _overlaps(target, folder / "base.yaml"):
        return True
    if not target.is_relative_to(folder):
        return False
    shared = any(each.resolve().is_relative_to(folder) for each in (project_dir(), workspace))
    if not shared or _is_module(target, folder):
        return True
    if target.suffix not in _SCRIPTS and not os.access(target, os.X_OK):
        return False
    name = Path(target.relative_to(folder).parts[0]).stem
    return bool(re.search(rb"\b%b\b" % re.escape(os.fsencode(name)), program.read_bytes()))


def _wired() -> Iterator[tuple[Path, Path]]:
    """Each of the project's dataflows, with each word of a node's command as a path."""
    for file in project_dir().glob("*.[yY]*"):
        with suppress(InputError, ValueError, LookupError, TypeError, AttributeError):  # no dataflow
            if re.search(r"^nodes:", text := read_text(file), re.MULTILINE):
                for node in parse_yaml(text, file.name).data["nodes"]:
                    for word in (node.get("path") or "", *shlex.split(str(node.get("args") or ""))):
                        yield file, file.parent / word
