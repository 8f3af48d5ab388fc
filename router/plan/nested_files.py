"""The files that `pipeline` steps name. Each is read once, as the outermost loads, and the run keeps it."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from switchboard.common import limits
from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.protocol.messages import Author
from switchboard.common.protocol.plan import Step, SubPipeline
from switchboard.common.text import read_text, text_version

_SUFFIXES = (".yaml", ".yml", ".json")

Parse = Callable[[str, str, Path], SubPipeline]  # takes a file's text, its name and its folder


class Nested(NamedTuple):
    name: str  # from the workspace, if it is inside
    pipeline: SubPipeline
    version: str
    size: int  # in steps, with those of its own sub-pipelines
    levels: int


class NestedFiles:
    def __init__(self, workspace: Path, author: Author, versions: dict[str, str] | None) -> None:
        self.loaded: dict[str, Nested] = {}
        self.workspace = Path(os.path.realpath(workspace))
        self._author = author
        self._versions = versions  # the only ones that the caller vouches for
        self._chain: list[str] = []  # the files that are being loaded, outermost first
        self._chars = 0

    def load(self, written: str, folder: Path, parse: Parse) -> Nested:
        """`folder` is that of the file in which the path is written."""
        path = self._locate(written, folder)
        name = str(path.relative_to(self.workspace) if path.is_relative_to(self.workspace) else path)
        if name in self._chain:
            cycle = " → ".join([*self._chain[self._chain.index(name) :], name])
            raise InputError(f"the pipelines run each other in a cycle: {cycle}.")
        known = self.loaded.get(name)
        if len(self._chain) + (known.levels if known else 1) > limits.PIPELINE_DEPTH:
            raise InputError(f"pipelines nest deeper than the limit of {limits.PIPELINE_DEPTH} levels.")
        if known is None:
            self._chain.append(name)
            pipeline = parse(self._read(path, name), name, path.parent)
            self._chain.pop()
            known = self.loaded[name] = self._measured(name, pipeline)
        return known

    def size_of(self, steps: list[Step]) -> int:
        """The steps that these add up to, as far as that is known before they run."""
        size = len(steps)
        for step in steps:
            if step.pipeline is not None:
                inner = self.loaded[step.pipeline].size
                size += len(step.for_each) * (1 + inner) if isinstance(step.for_each, list) else inner
        if size > limits.STEPS:
            problem = f"with its sub-pipelines it has {size:,} steps; the limit is {limits.STEPS:,}."
            raise InputError(problem, ("steps",), 413)
        return size

    def _measured(self, name: str, pipeline: SubPipeline) -> Nested:
        inner = (self.loaded[step.pipeline].levels for step in pipeline.steps if step.pipeline is not None)
        version = hashlib.sha256(pipeline.row().encode()).hexdigest()[:16]
        return Nested(name, pipeline, version, self.size_of(pipeline.steps), 1 + max(inner, default=0))

    def _locate(self, written: str, folder: Path) -> Path:
        if "{{" in written:
            raise InputError(
                "`pipeline` cannot hold a reference, since the file is read before the run begins. "
                "Write a step for each file, with `when`."
            )
        if not written.strip() or not written.isprintable():
            raise InputError(f"{written!r} is not a file's name.")
        named = folder / os.path.expanduser(written)
        path = Path(os.path.realpath(named))
        if self._author == "model" and not self._is_open_to_models(path):
            raise InputError(f"a model may name only a YAML or JSON file of the workspace, not {written}.")
        if not os.path.isfile(path):
            raise InputError(f"there is no file {written} in {folder}. {_nearby(written, folder)}".strip())
        return path

    def _is_open_to_models(self, path: Path) -> bool:
        """An error would quote from any other file, which may hold keys."""
        if not path.is_relative_to(self.workspace) or path.suffix.lower() not in _SUFFIXES:
            return False
        return not any(part.startswith(".") for part in path.relative_to(self.workspace).parts)

    def _read(self, path: Path, name: str) -> str:
        text = read_text(path)
        if self._versions is not None and self._versions.get(name) != text_version(text):
            raise InputError(f"{name} has changed since it was checked.", status=409)
        self._chars += len(text)
        if self._chars > limits.REQUEST_BYTES:
            problem = f"together, the sub-pipelines are past the limit of {limits.REQUEST_BYTES:,} bytes."
            raise InputError(problem, status=413)
        return text


def _nearby(written: str, folder: Path) -> str:
    within = os.path.dirname(written)
    try:
        names = sorted(os.listdir(folder / within))
    except OSError:
        return ""
    files = [os.path.join(within, name) for name in names if name.lower().endswith((".yaml", ".yml"))]
    return did_you_mean(written, files) if files else ""
