"""The `{{NAME.path}}` placeholders of an agent file. Inserted text is never read again."""

import re
from collections.abc import Callable, Collection
from typing import Any

from switchboard.common.errors import InputError, Place, StepError, did_you_mean, dotted
from switchboard.common.text import as_text, one_line

PLACEHOLDER = re.compile(r"\{\{\s*(\w[\w.-]*)\s*\}\}")


def pick(value: Any, path: str) -> Any:
    """The part of a JSON value at a dotted path, such as `choices.0.text`."""
    found = value
    for part in filter(None, path.split(".")):
        try:
            found = found[int(part) if isinstance(found, list) else part]
        except (LookupError, TypeError, ValueError):
            raise StepError(f"There is no '{path}' in {one_line(value, 400)}", retryable=False) from None
    return found


def fill(template: Any, values: dict[str, Any], escape: Callable[[str], str] = str) -> Any:
    """A placeholder that is the whole value keeps its JSON type."""
    if isinstance(template, dict):
        return {key: fill(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, values) for item in template]
    if not isinstance(template, str):
        return template

    def value(match: re.Match[str]) -> Any:
        name, _, path = match[1].partition(".")
        return pick(values[name], path)

    if whole := PLACEHOLDER.fullmatch(template):
        return value(whole)
    return PLACEHOLDER.sub(lambda match: escape(as_text(value(match))), template)


def check_names(template: Any, known: Collection[str], place: Place) -> None:
    for path in PLACEHOLDER.findall(as_text(template)):
        if (name := path.partition(".")[0]) not in known:
            raise InputError(f"{dotted(place)}: unknown {{{{{name}}}}}. {did_you_mean(name, known)}", place)
