"""The project's pipeline files. No other file is listed, opened or replaced."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

from switchboard.common.config.yaml import parse_yaml
from switchboard.common.errors import InputError
from switchboard.common.files.textfile import save_text
from switchboard.common.text import one_line, read_text, text_version

_SUFFIXES = (".yaml", ".yml")
_SKIPPED = {"node_modules", "site-packages", "__pycache__"}
_FOLDERS = 5_000  # a project may be a home folder
# By its text, so that a pipeline with a mistake in it can still be opened and put right.
_STEPS = re.compile(r"""(?:^|\r|\A\{.*?)["']?(?:steps|stages)["']?[ \t]*:""", re.MULTILINE | re.DOTALL)


class PipelineEntry(TypedDict):
    path: str
    name: str
    description: str
    modified: float


class PipelineFile(TypedDict):
    path: str
    source: str
    version: str  # saving over the file needs this


def list_files(project: Path) -> list[PipelineEntry]:
    entries: list[PipelineEntry] = []
    for path in _candidates(project):
        with suppress(InputError, OSError):
            head = top_level(open_file(project, path)["source"])
            name, description = (one_line(head.get(key)) for key in ("name", "description"))
            modified = (project / path).stat().st_mtime
            entries.append({"path": path, "name": name, "description": description, "modified": modified})
    return sorted(entries, key=lambda entry: entry["path"])


def open_file(project: Path, path: str) -> PipelineFile:
    file = _locate(project, path)
    if not os.path.isfile(file):
        raise InputError(f"There is no file {path} in the project.", status=404)
    if not _STEPS.search(source := read_text(file)):
        raise InputError(f"{path} is not a pipeline: it has no `steps` or `stages`.", status=409)
    return {"path": path, "source": source, "version": text_version(source)}


def save_file(project: Path, path: str, source: str, version: str | None) -> PipelineFile:
    """Creates a file, or replaces the `version` of it that was opened."""
    path += "" if Path(path).suffix else _SUFFIXES[0]
    file = _locate(project, path)
    if not _STEPS.search(source):
        raise InputError("This is not a pipeline yet: it needs `steps` or `stages`.")
    try:
        if file.exists():
            if _holds(file, source):  # the same save again, after its reply was lost
                return open_file(project, path)
            if version is None:
                raise InputError(f"{path} already exists. Choose another name.", status=409)
            if open_file(project, path)["version"] != version:
                message = (
                    f"{path} has changed since you opened it. Save under another name, or discard your edits."
                )
                raise InputError(message, status=409)
        save_text(file, source)
    except OSError as error:
        raise InputError(f"Cannot save {path}: {error.strerror}.") from None
    return open_file(project, path)


def top_level(source: str) -> dict[str, Any]:
    """A file's top-level keys; none if it does not parse."""
    with suppress(InputError, UnicodeError):
        if isinstance(data := parse_yaml(source, "").data, dict):
            return data
    return {}


def _holds(file: Path, source: str) -> bool:
    with suppress(InputError):
        return file.is_file() and read_text(file).replace("\r\n", "\n") == source.replace("\r\n", "\n")
    return False


def _locate(project: Path, path: str) -> Path:
    if not path.isprintable():
        raise InputError(f"{path!r} is not a file name.")
    root = project.resolve()
    file = Path(os.path.realpath(root / path))
    if not file.is_relative_to(root):
        raise InputError(f"{path} is outside the project folder.")
    if any(part.startswith(".") for part in file.relative_to(root).parts):
        raise InputError(f"{path} is hidden, or in a hidden folder. Choose a name with no leading dot.")
    if file.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path} is not a YAML file. Its name must end in .yaml or .yml.")
    if file.parent == root and file.name.lower() == "dataflow.yml":
        raise InputError("dataflow.yml holds the project's nodes. Choose another name.")
    return file


def _candidates(project: Path) -> Iterator[str]:
    """Breadth first, so that one huge folder cannot use up the search before its neighbours."""
    folders = [project]
    for folder in islice(folders, _FOLDERS):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in _SKIPPED:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(Path(entry))
                elif entry.name.lower().endswith(_SUFFIXES):
                    yield Path(entry).relative_to(project).as_posix()
