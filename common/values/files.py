"""Files and pictures, as an action takes and returns them."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

from pydantic_core import core_schema

from switchboard.common import limits
from switchboard.common.errors import InputError, explained
from switchboard.common.files import kinds
from switchboard.common.files.store import MissingContentError, Store
from switchboard.common.values.references import HASH, SCHEMA, Reference, is_reference, reference_to


class File:
    """Content with a name. In a step it is stored at once, so its source may then change or go."""

    def __init__(self, content: bytes | os.PathLike[str], name: str = "", media_type: str = "") -> None:
        if isinstance(content, str):
            raise TypeError(f"{type(self).__name__} takes bytes or a Path, not text.")
        self._source: Store | bytes
        if isinstance(content, os.PathLike):
            name = name or Path(content).name
            with explained(os.fspath(content)):
                self._take(Path(content))
        else:
            self._take(bytes(content))
        self._describe(name, media_type)

    @classmethod
    def of(cls, reference: Reference) -> Self:
        """The file that a reference in `prev_result`, or in any other untyped value, stands for."""
        if not is_reference(reference):
            raise InputError("this is not a file. Give a step's result that is one, or an attachment.")
        file = cls.__new__(cls)
        file.sha256 = reference[HASH]
        file._source = source = holder.get().source_of(reference)
        file.size = len(source) if isinstance(source, bytes) else source.path(file.sha256).stat().st_size
        file._describe(reference["name"], reference["type"])
        return file

    @property
    def reference(self) -> Reference:
        """What stands for it in JSON. From now on the run holds it, wherever it came from."""
        holder.get().hold(self)
        return reference_to(self.sha256, self.name, self.media_type, self.size)

    @property
    def is_picture(self) -> bool:
        return bool(kinds.picture_type(self.head(kinds.HEAD_BYTES)))

    @property
    def path(self) -> Path:
        """A copy under its own name, for a program. It is deleted when the step ends."""
        return holder.get().copy_of(self)

    def head(self, size: int) -> bytes:
        if isinstance(self._source, bytes):
            return self._source[:size]
        with self._source.path(self.sha256).open("rb") as file:
            return file.read(size)

    def chunks(self) -> Iterator[bytes]:
        return iter([self._source]) if isinstance(self._source, bytes) else self._source.chunks(self.sha256)

    def read_bytes(self) -> bytes:
        return b"".join(self.chunks())

    def text(self) -> str:
        """That of a text, PDF or Office file. Raises InputError for any other."""
        from switchboard.common.documents.document import HEAD_BYTES, is_document
        from switchboard.common.documents.reader import FILE_BYTES, DocumentReader

        is_paged = is_document(self.head(HEAD_BYTES), self.name)
        with explained(self.name):
            if self.size > (most := FILE_BYTES if is_paged else limits.REQUEST_BYTES):
                raise InputError(f"it has {self.size:,} bytes; the limit for reading is {most:,}.")
            data = self.read_bytes()
            if is_paged:
                with DocumentReader() as documents:
                    return documents.parse(data).text()
            with suppress(UnicodeDecodeError):
                if "\0" not in (text := data.decode(json.detect_encoding(data))):
                    return text
            raise InputError(
                "this is a binary file, or in an older encoding. If it is text, save it as UTF-8."
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        with open(path, "wb") as file:
            file.writelines(self.chunks())

    def __str__(self) -> str:
        """In a message to a model, this shows it a picture."""
        return json.dumps(self.reference, ensure_ascii=False)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, {self.media_type}, {self.size:,} bytes)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and (self.sha256, self.name) == (other.sha256, other.name)

    def __hash__(self) -> int:
        return hash(self.sha256)

    def _take(self, content: bytes | Path) -> None:
        if store := holder.get().store:
            self._source = store
            self.sha256, self.size = (
                store.add_file(content) if isinstance(content, Path) else store.add(content)
            )
        else:
            self._source = data = content.read_bytes() if isinstance(content, Path) else content
            self.sha256, self.size = hashlib.sha256(data).hexdigest(), len(data)

    def _describe(self, name: str, media_type: str) -> None:
        self.media_type = kinds.media_type_of(self.head(kinds.HEAD_BYTES), name, media_type)
        self.name = kinds.plain_name(name, self.media_type)

    @classmethod
    def _validated(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        try:
            return cls.of(value.reference if isinstance(value, File) else value)
        except MissingContentError:
            raise  # or a union's other types would word the error
        except InputError as error:
            raise ValueError(str(error)) from None

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> core_schema.CoreSchema:
        serializer = core_schema.plain_serializer_function_ser_schema(
            lambda file: file.reference if isinstance(file, File) else file, when_used="json"
        )
        return core_schema.no_info_plain_validator_function(cls._validated, serialization=serializer)

    @classmethod
    def __get_pydantic_json_schema__(cls, _schema: Any, _handler: Any) -> dict[str, Any]:
        return dict(SCHEMA)


class Image(File):
    """A file whose content is a picture: PNG, JPEG, GIF, WebP, BMP, TIFF, AVIF or HEIC."""

    def _describe(self, name: str, media_type: str) -> None:
        super()._describe(name, media_type)
        if not self.is_picture:
            raise InputError(f"{self.name} is not a picture, such as a PNG or JPEG file.")


class Holder:
    """The files of whatever is running. This one serves outside a step, and keeps them in memory."""

    def __init__(self) -> None:
        self._files: WeakValueDictionary[str, File] = WeakValueDictionary()

    @cached_property
    def store(self) -> Store | None:
        return None

    def hold(self, file: File) -> None:
        self._files[file.sha256] = file

    def source_of(self, reference: Reference) -> Store | bytes:
        if (file := self._files.get(reference[HASH])) is None:
            raise _not_held(reference)
        return file._source

    def copy_of(self, file: File) -> Path:
        path = Path(self._copies.name, file.sha256[:12], file.name)
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            file.save(path)
        return path

    @cached_property
    def _copies(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="switchboard-files-", ignore_cleanup_errors=True)

    def close(self) -> None:
        if "_copies" in vars(self):
            self._copies.cleanup()


class RunHolder(Holder):
    """Opens only what one run holds. Every step has one, and most never use it, so it starts empty."""

    def __init__(self, run: str, shelf: str = "content") -> None:
        self._place = run, shelf

    @cached_property
    def store(self) -> Store:
        return Store(self._place[0], shelf=self._place[1])

    def hold(self, file: File) -> None:
        if not self.store.holds(file.sha256):
            self.store.add(file.chunks())

    def source_of(self, reference: Reference) -> Store:
        if not self.store.holds(reference[HASH]):
            raise _not_held(reference)
        return self.store


holder: ContextVar[Holder] = ContextVar("holder", default=Holder())  # noqa: B039


@contextmanager
def holding(files: Holder) -> Iterator[None]:
    token = holder.set(files)
    try:
        yield
    finally:
        holder.reset(token)
        files.close()


def _not_held(reference: Reference) -> MissingContentError:
    return MissingContentError(
        f"This run holds no file '{kinds.plain_name(reference['name'])}' with that hash. "
        "Pass a step's result on as it is, or attach the file."
    )
