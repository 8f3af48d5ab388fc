"""The user's files into a run, and a run's files out. Commands run beside the store, so nothing is sent."""

import itertools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from switchboard.common import limits
from switchboard.common.errors import InputError, explained
from switchboard.common.files.kinds import plain_name
from switchboard.common.files.store import Store, chunks_of
from switchboard.common.paths import project_dir
from switchboard.common.values.references import HASH, Reference, references_in
from switchboard.common.values.uploads import upload
from switchboard.nodes.dataflow.terminal import unless_gone


def attach(paths: Sequence[str]) -> list[Reference]:
    if len(paths) > limits.ATTACHMENTS:
        raise InputError(f"--attach: the limit is {limits.ATTACHMENTS} files. Name their folder instead.")
    return [_stored(path) for path in paths]


def put_file(run: str, reference: Reference) -> None:
    with unless_gone(sys.stdout):
        sys.stdout.buffer.writelines(Store(run).chunks(reference[HASH]))
        sys.stdout.flush()


def save_files(run: str, value: Any, folder: Path) -> list[Path]:
    """Each under its own name, with a number if that is taken: a run does not choose a file to replace."""
    store, saved = Store(run), []
    for reference in references_in(value):
        if store.holds(reference[HASH]):
            with explained(str(folder)):
                folder.mkdir(parents=True, exist_ok=True)
                saved.append(_free(folder / plain_name(reference["name"])))
                with saved[-1].open("xb") as file:
                    file.writelines(store.chunks(reference[HASH]))
    return saved


def _stored(given: str) -> Reference:
    path = Path(given).expanduser()
    with explained(given):
        if (size := path.stat().st_size) > limits.UPLOAD_BYTES:
            raise InputError(f"it has {size:,} bytes; the limit is {limits.UPLOAD_BYTES:,}.")
        if not (path.is_file() or path.is_fifo()):
            raise InputError("only a file can be attached. Name a folder in the request.")
        return upload(project_dir(), chunks_of(path), path.name)


def _free(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not os.path.lexists(each))
