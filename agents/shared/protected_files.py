"""The files that a model's leave to read or write does not cover: keys, settings and code that would run."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from switchboard import Context, InputError, Risk
from switchboard.agents.shared.workspace import SKILL_FOLDERS, KeyFiles, is_private, skill_files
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
    return Guards(workspace).why(path, target)


class Guards:
    """Looks the guarded places up once, for any number of paths."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._keys = KeyFiles(workspace)
        folders = {workspace, project_dir()}
        skills = [file for folder in folders for file in skill_files(folder)]
        hidden = [folder / name for folder in folders for name in SKILL_FOLDERS if name.startswith(".")]
        self._instructions = [*(folder / "AGENTS.md" for folder in folders), *skills]
        self._instructing = _Places([*self._instructions, *hidden, *(file.parent for file in skills)])
        # In a checkout, the package's folders are links to other places.
        self._package = _Places([_PACKAGE, *_PACKAGE.iterdir()])
        self._imported = {Path(entry).resolve() for entry in sys.path}
        self._dataflow = _Places(
            [project_dir() / "dataflow.yml"]
        )  # once it exists, it replaces the bundled one
        wired = list(_wired())
        self._programs = {word: word.parent.resolve() for _, word in wired if os.path.isfile(word)}
        bases = (folder / "base.yaml" for folder in self._programs.values())
        self._wiring = _Places([*(dataflow for dataflow, _ in wired), *self._programs, *bases])

    def why(self, path: str, target: Path) -> str | None:
        """What makes `path`, which leads to `target`, more than an ordinary file."""
        if _INERT.fullmatch(target.name) and Path(path).name == target.name:
            private = is_private(self._workspace, os.path.dirname(path), target.parent, self._keys)
        else:
            private = is_private(self._workspace, path, target, self._keys)
        if private:
            return "a hidden or configuration file"
        if self._instructs(path, target):
            return "part of the instructions that later requests obey"
        environments = (os.path.join(folder, "pyvenv.cfg") for folder in (target, *target.parents))
        if target.name == "pyvenv.cfg" or any(map(os.path.exists, environments)):
            return "part of a Python environment"
        if self._package.overlap(target) or any(_is_module(target, folder) for folder in self._imported):
            return "code that Switchboard loads"
        if self._dataflow.overlap(target):
            return "the dataflow"
        belongs = (_belongs(target, *program, self._workspace) for program in self._programs.items())
        if self._wiring.overlap(target) or any(belongs):
            return "part of the dataflow or of one of its agents"
        return None

    def _instructs(self, path: str, target: Path) -> bool:
        """AGENTS.md and skills: by name, through a link, or as a folder that holds them."""
        if {Path(path).name.casefold(), target.name.casefold()} & {"agents.md", "skill.md"}:
            return True
        files = filter(os.path.exists, self._instructions) if os.path.exists(target) else ()
        return self._instructing.overlap(target) or any(file.samefile(target) for file in files)


class _Places:
    """Without regard to case, as on some file systems."""

    def __init__(self, places: Iterable[Path]) -> None:
        self._names = tuple(_as_folder(os.path.realpath(place)) for place in places)

    def overlap(self, target: Path) -> bool:
        name = _as_folder(str(target))
        return name.startswith(self._names) or any(each.startswith(name) for each in self._names)


def _as_folder(path: str) -> str:
    return os.path.join(path.casefold(), "")


def _is_module(target: Path, folder: Path) -> bool:
    """Whether an import, even a library's optional one, would find it in this folder."""
    module = target.parent if target.stem == "__init__" else target
    return target.suffix in _MODULES and module.parent == folder


def _belongs(target: Path, program: Path, folder: Path, workspace: Path) -> bool:
    """An agent's folder is its own. Among the user's other files, it has only those that it may load."""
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
