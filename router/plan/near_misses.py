"""References as people misremember them, such as `{{param.who}}` and `{{steps.a.output}}`."""

import re
from collections.abc import Container
from typing import Any

from switchboard.common.errors import InputError, Place

_BODY = r"(?P<kind>param|step)s?\s*[.:]\s*(?P<name>[\w-]+)(?P<rest>[^{}]*)"
# After a $, the braces are those of a GitHub workflow.
_IN_BRACES = re.compile(r"(?<!\$)\{\{\s*(?!step:|param:|params\.)" + _BODY + r"\}\}", re.IGNORECASE)
_OF_RUN = re.compile(r"(?<!\$)\{\{\s*(?!run\.(?:id|date)\s*\})(?i:runs?\s*[.:]\s*(id|date|day)\b)[^{}]*\}\}")


def respelled(text: str) -> str | None:
    """The reference that a text seems to mean."""
    match = re.fullmatch(_BODY, text.strip("${} "), re.IGNORECASE)
    if not match:
        return None
    start = "step:" if match["kind"].lower() == "step" else "params."
    return "{{" + start + match["name"] + match["rest"] + "}}"


def refuse(value: Any, place: Place, params: Container[str], steps: Container[str]) -> None:
    """Braces that name none of the file's own parameters and steps are another program's template."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            refuse(item, (*place, key), params, steps)
    elif isinstance(value, str):
        if miss := _OF_RUN.search(value):
            field = "id" if miss[1].lower() == "id" else "date"
            raise InputError(f"{miss[0]} is no reference. Write {{{{run.{field}}}}}.", place)
        for match in _IN_BRACES.finditer(value):
            if match["name"] in (steps if match["kind"].lower() == "step" else params):
                raise InputError(f"{match[0]} is no reference. Write {respelled(match[0])}.", place)
