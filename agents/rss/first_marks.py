"""How version 0.1 spelled an entry's text and date in the marks that it stored.

A mark is a hash, so it cannot be converted. These spellings only find such marks, and are never shown.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from switchboard.markup import fragment

_GAPS = re.compile(
    "p|div|[bht]r|li|[dt]d|dt|th|h[1-6]|blockquote|pre|section|article|header|footer|nav|button"
)


def marked_text(html: str) -> str:
    tree = fragment(html)
    for element in tree.iter("*"):
        if _GAPS.fullmatch(element.tag):
            element.text, element.tail = f" {element.text or ''}", f" {element.tail or ''}"
    return " ".join("".join(tree.itertext()).split())


def marked_date(text: str, struct: Any = None) -> datetime | None:
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            date = parse(text.strip())
            return date.replace(tzinfo=date.tzinfo or UTC, microsecond=0).astimezone(UTC)
    with suppress(ValueError, TypeError):
        return datetime(*struct[:6]).replace(tzinfo=UTC)
    return None
