"""The file or page that a step's result came from."""

import re
from typing import Any

_FIELDS = ("url", "path")
_LONGEST = 300


def origin_of(input: Any) -> str:
    """The `url` or `path` of a step's input, if it has one."""
    fields = input if isinstance(input, dict) else {}
    named = (fields.get(name) for name in _FIELDS)
    return next((name for name in named if isinstance(name, str) and 0 < len(name) <= _LONGEST), "")


def about_pasted_text(request: str, origin: str) -> str:
    """The request as it would stand under the pasted text. Told to read a file, a small model copies it."""
    if not re.search(r"\w[./]\w", origin):  # such as a folder's name, which may be a word of the request too
        return request
    named = rf"""(["'`]?)(?<![\w./-]){re.escape(origin)}(?![\w/-]|\.\w)\1"""
    return re.sub(named, "the text above", request)
