"""Turning files and values into text."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.secrets.markers import LONGEST_SECRET, redact

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def read_text(path: Path) -> str:
    """A user's file, saved as UTF-8 or UTF-16, with or without a BOM."""
    try:
        if (size := path.stat().st_size) > limits.REQUEST_BYTES:
            raise InputError(f"{path} has {size:,} bytes; the limit is {limits.REQUEST_BYTES:,}.", status=413)
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None


def text_version(text: str) -> str:
    """Stands for a file's text, as someone has seen it."""
    return hashlib.sha256(text.encode()).hexdigest()


def as_text(value: Any) -> str:
    """Text as it is, nothing for null, and JSON for the rest."""
    if isinstance(value, str):
        return value
    return "" if value is None else _to_json(value)


def well_formed(text: str) -> str:
    """Text that can be written as UTF-8: half of a surrogate pair becomes "?"."""
    return text.encode(errors="replace").decode()


def clip(text: str, size: int) -> str:
    """The start of a text, for display. Half of a secret would not be recognised, so it is hidden first."""
    return text if len(text) <= size else f"{redact(text[: size + LONGEST_SECRET])[: size - 1]}…"


def end_of(text: str, size: int) -> str:
    return redact(text[-size - LONGEST_SECRET :])[-size:]


def printable(text: str) -> str:
    """Text that a terminal shows and does not obey."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def one_line(value: Any, size: int = 160) -> str:
    start = redact(as_text(value)[: size * 4 + LONGEST_SECRET])[: size * 4]
    return clip(printable(" ".join(start.split())), size)


def check_nesting(value: Any, what: str) -> None:
    level = [value]
    for _ in range(limits.NESTING + 1):
        level = [
            item
            for each in level
            for item in (each.values() if isinstance(each, dict) else each)
            if isinstance(item, dict | list)
        ]
        if not level:
            return
    raise InputError(f"{what} nests deeper than the limit of {limits.NESTING}.")


def parse_json(text: str) -> Any:
    """Raises ValueError for text that is not JSON, and InputError for JSON that nests too deep."""
    from pydantic_core import from_json

    value = from_json(text.removeprefix("\ufeff"), allow_inf_nan=False)
    check_nesting([value], "The JSON")
    return value
