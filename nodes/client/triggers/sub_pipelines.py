"""The files that a pipeline runs through its `pipeline` steps. A model's hand in one holds it too."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from switchboard.common.config.yaml import parse_yaml
from switchboard.common.errors import InputError
from switchboard.common.text import as_text, read_text
from switchboard.nodes.client.triggers.authorship import Version, stamp_of, version_of


class _Read(NamedTuple):
    stamp: object
    version: Version
    named: list[str]


class SubPipelines:
    """What is missed here cannot run, since the router refuses any file whose version it was not given."""

    def __init__(self, project: Path) -> None:
        self.project = project.resolve()
        self._known: dict[Path, _Read] = {}

    def versions(self, named: list[str], folder: Path) -> dict[str, Version]:
        """Of these files and all that they name in turn, by their real path from the project."""
        found: dict[str, Version] = {}
        pending = [(folder, written) for written in named]
        for beside, written in pending:
            with suppress(OSError, ValueError, InputError):  # the router says what is wrong
                path = Path(os.path.realpath(beside / os.path.expanduser(written)))
                name = str(path.relative_to(self.project) if path.is_relative_to(self.project) else path)
                if name not in found and path.is_file():
                    read = self._read(path)
                    found[name] = read.version
                    pending += [(path.parent, inner) for inner in read.named]
        return found

    def _read(self, path: Path) -> _Read:
        stamp = stamp_of(path)
        if path not in self._known or self._known[path].stamp != stamp:
            source = read_text(path)
            named = named_in(parse_yaml(source, path.name).data)
            self._known[path] = _Read(stamp, version_of(path, source), named)
        return self._known[path]


def named_in(pipeline: Any) -> list[str]:
    parts = [pipeline, *_mappings(pipeline, "stages")]
    steps = [step for part in parts for step in _mappings(part, "steps")]
    return [as_text(step["pipeline"]) for step in steps if step.get("pipeline")]


def _mappings(part: Any, key: str) -> list[dict[str, Any]]:
    listed = part.get(key) if isinstance(part, dict) else None
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
