"""The child process that turns a file's bytes into a Document, within limits of time and memory."""

import logging
import resource
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from multiprocessing.connection import Connection
from zipfile import ZipFile

import msgspec

from switchboard.common.documents.document import OLE, ZIP, Document, Part, Unit
from switchboard.common.errors import InputError

_MIB = 1 << 20
_MEMORY_BYTES = 2048 * _MIB
_PART_SECONDS = 60  # of the processor, for one page, slide or sheet
_TEXT_CHARS = 24_000_000
_UNPACKED_BYTES = 512 * _MIB
_PACKING = 100  # real files shrink less than this many times
_ENCRYPTED = "it is encrypted. Save a copy without the password."


def extract(data: bytes, on_part: Callable[[], None] = lambda: None) -> Document:
    try:
        unit, parts = _open(data)
        document, size = Document(unit), 0
        for part in parts:
            on_part()
            part.text = part.text.encode(errors="replace").decode().replace("\0", "").rstrip()
            part.text += "\n" if part.text else ""
            document.parts.append(part)
            if (size := size + len(part.text)) > _TEXT_CHARS:
                raise InputError(f"it has more than the limit of {_TEXT_CHARS:,} characters.")
    except InputError as error:
        return Document(problem=str(error))
    except ImportError:
        raise
    except MemoryError:
        return Document(problem="it takes too much memory to read, and may be broken.")
    except Exception as error:  # the libraries raise all kinds for a damaged file
        return Document(problem=f"it is broken or cut short ({ascii(error)[:120]}).")
    if not size:
        return Document(
            problem="it has no text: it is scanned, only pictures, or blank. A scan needs OCR first."
        )
    return document


def _open(data: bytes) -> tuple[Unit, Iterator[Part]]:
    """Each library is imported when a file needs it."""
    if data.startswith(OLE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise InputError(_ENCRYPTED)
        raise InputError("it is in an older Office format. Save it as .docx, .xlsx or .pptx.")
    if data.startswith(ZIP):
        return _open_office(data)
    if b"%PDF-" not in data[:1024]:
        raise InputError("it is broken: its content is not PDF, Word, Excel or PowerPoint.")
    from switchboard.common.documents import pdf

    if (reader := pdf.unlocked(data)) is None:
        raise InputError(_ENCRYPTED)
    return "page", pdf.pages(reader)


def _open_office(data: bytes) -> tuple[Unit, Iterator[Part]]:
    archive = ZipFile(BytesIO(data))
    members = archive.infolist()
    unpacked = sum(member.file_size for member in members)
    is_dense = any(each.file_size > max(8 * _MIB, each.compress_size * _PACKING) for each in members)
    if is_dense or unpacked > min(_UNPACKED_BYTES, 16 * _MIB + len(data) * _PACKING):
        raise InputError(
            f"it is too large: its {len(data):,} bytes unpack to {unpacked:,}, as a zip bomb's do."
        )
    folders = {name.partition("/")[0] for name in archive.namelist()}
    if "word" in folders:
        from switchboard.common.documents import word

        return "line", iter([Part(word.text(archive))])
    if "xl" in folders:
        from switchboard.common.documents import excel

        return "sheet", excel.sheets(data)
    if "ppt" in folders:
        from switchboard.common.documents import powerpoint

        return "slide", powerpoint.slides(data)
    if "content.xml" in folders:
        raise InputError("it is in OpenDocument format. Save it as .docx, .xlsx or .pptx.")
    raise InputError("it is a zip file, but not Word, Excel or PowerPoint.")


def _allow_time() -> None:
    """SIGPROF ends the process, also in the middle of a library's C code."""
    signal.setitimer(signal.ITIMER_PROF, _PART_SECONDS)


def main() -> None:
    logging.disable()
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # the limit is lower already, or this system has none
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    with suppress(EOFError, ConnectionError, KeyboardInterrupt), Connection(0) as pipe:
        while True:
            data = pipe.recv_bytes()
            _allow_time()
            pipe.send_bytes(msgspec.msgpack.encode(extract(data, _allow_time)))


if __name__ == "__main__":
    main()
