"""The file through which a command adds to the run's shared state."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from switchboard import Context, Entry, InputError
from switchboard.config import limits
from switchboard.text import as_text, invalid, read_text

_SPACE = re.compile(r"\s*")


def collect(outbox: Path, ctx: Context) -> None:
    """Takes entries, lists of them, or `{"summary", "entries"}`, one after another in any layout."""
    if not outbox.is_file():
        return
    if (size := outbox.stat().st_size) > limits.OUTBOX_BYTES:
        raise InputError(f"it has {size:,} bytes; the limit is {limits.OUTBOX_BYTES:,}.")
    try:
        for value in _values(read_text(outbox)):
            if isinstance(value, dict) and value and value.keys() <= {"summary", "entries"}:
                if "summary" in value:
                    ctx.summarize(as_text(value["summary"]))
                value = value.get("entries", [])
            entries = value if isinstance(value, list) else [value]
            for entry in map(Entry.model_validate, entries):
                ctx.report(entry.kind, entry.text, entry.key, entry.supersedes)
    except ValidationError as error:
        raise InputError(f'{invalid(error)}. An entry is like {{"kind": "fact", "text": "..."}}.') from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not JSON: {error}.") from None


def _values(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        value, at = decoder.raw_decode(text, space.end())
        yield value
