"""Files between a program and its runs."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from switchboard.common.errors import InputError
from switchboard.common.files.store import Store
from switchboard.common.values.binary import has_content, with_references
from switchboard.common.values.files import File, Holder, holding
from switchboard.common.values.references import HASH, Reference
from switchboard.nodes.dataflow.api import Api, route

Source = Callable[[Reference], Store | bytes]  # where one run's files are
Attachable = File | str | os.PathLike[str]


class Outgoing(Holder):
    """Notes the files in what a program sends."""

    def __init__(self, attached: Attachable | Iterable[Attachable] = ()) -> None:
        super().__init__()
        listed = [attached] if isinstance(attached, File | str | bytes | os.PathLike) else attached
        self._noted = dict.fromkeys(map(_as_file, listed))

    def hold(self, file: File) -> None:
        self._noted[file] = None

    def as_json(self, value: Any) -> Any:
        """Paths, dates, dataclasses and models go as their JSON, and bytes and files as references."""
        try:
            with holding(self):
                return to_jsonable_python(with_references(value) if has_content(value) else value)
        except (PydanticSerializationError, ValueError) as error:
            raise InputError(f"This cannot be sent as JSON: {error}") from None

    def upload(self, api: Api) -> list[Reference]:
        return [api.call("POST", route("files", name=file.name), file.read_bytes()) for file in self._noted]


class Incoming(Holder):
    """Opens a run's files."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source

    def source_of(self, reference: Reference) -> Store | bytes:
        return self._source(reference)


def _as_file(attached: Attachable | bytes) -> File:
    if isinstance(attached, bytes):
        raise TypeError('`attach` takes paths and files. Give bytes as `File(data, "NAME")`.')
    return attached if isinstance(attached, File) else File(Path(attached))


def stored(project: Path, run: str, _reference: Reference) -> Store:
    """They are read only when they are used, and need no dataflow then."""
    return Store(run, project)


def downloaded(api: Api, run: str, reference: Reference) -> bytes:
    return api.fetch("GET", route("runs", run, "files", reference[HASH]))
