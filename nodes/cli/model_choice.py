"""Writes another choice of model into the text of config.toml, and loses no secret or comment."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any
from urllib.parse import urlsplit

import tomlkit
from tomlkit.items import Table

from switchboard.common.errors import InputError, Place, dotted
from switchboard.common.secrets.known import is_secret_name, secrets_in_query
from switchboard.common.secrets.markers import passwords_in

CHOICE = ("provider", "url", "model")
_OF_A_MODEL = ("context", "prices", "reasoning")
_OF_A_HOST = ("key", "headers", "extra_body", "fallback")
_STRING_OR_COMMENT = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}' r"|'''.*?'{3,5}" r'|"(?:\\.|[^"\\])*"' r"|'[^']*'|(#[^\n]*)", re.DOTALL
)


def with_choice(text: str, chosen: dict[str, str]) -> tuple[str, list[str]]:
    """The new text, and the keys that were only for the earlier choice."""
    before = text.replace("\r\n", "\n")
    document = tomlkit.parse(before)
    table: Any = document.setdefault("llm", tomlkit.table())
    earlier = document.unwrap()["llm"]
    removed = [key for key in _outdated(earlier, chosen) if key in earlier and key not in chosen]
    deleted = [*removed, *(key for key in CHOICE if key in earlier and key not in chosen)]
    going = {key: earlier[key] for key in (*deleted, *chosen) if key in earlier}
    lost = [dotted(place) for place, secret in _secrets(going, ("llm",)) if secret not in str(chosen)]
    if lost:
        raise InputError(
            f"config.toml holds {', '.join(dict.fromkeys(lost))}, which would be lost. "
            "Move it to .env and write ${NAME} in its place, or remove it first."
        )
    for key in deleted:
        del table[key]
    _update(table, chosen)
    after = _with_comments_of(before, document.as_string())
    return after.replace("\n", "\r\n" if "\r\n" in text else "\n"), removed


def _outdated(earlier: dict[str, Any], chosen: dict[str, str]) -> tuple[str, ...]:
    if _host(earlier) != _host(chosen):
        return (*_OF_A_MODEL, *_OF_A_HOST)
    is_same_url = str(earlier.get("url", "")).rstrip("/") == chosen.get("url", "").rstrip("/")
    return () if is_same_url and earlier.get("model") == chosen.get("model") else _OF_A_MODEL


def _host(choice: dict[str, Any]) -> tuple[str, str]:
    host = str(choice.get("url", "")).strip()
    with suppress(ValueError):  # reported when the URL is used
        host = urlsplit(host).hostname or host
    return str(choice.get("provider", "")).strip().lower(), host


def _secrets(value: Any, place: Place) -> Iterator[tuple[Place, str]]:
    """Those that are written out. Any header may be one, since gateways name theirs as they like."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _secrets(item, (*place, key))
    elif isinstance(value, str):
        is_secret = "headers" in place or is_secret_name(str(place[-1]))
        found = [value] if is_secret else [*passwords_in(value), *secrets_in_query(value)]
        yield from ((place, secret) for secret in found if secret and "${" not in secret)


def _update(table: Any, chosen: dict[str, str]) -> None:
    """tomlkit would put a new key below the comment that introduces the next section."""
    body = table.value.body if isinstance(table, Table) else []
    end = max((index + 1 for index, (key, _) in enumerate(body) if key), default=0)
    below = body[end:]
    del body[end:]
    table.update(chosen)
    body.extend(below)


def _with_comments_of(before: str, after: str) -> str:
    """tomlkit deletes the comments beside and within a key that goes. They come back where it stood."""
    comments = _comments(before)
    lost = Counter(comments.values()) - Counter(_comments(after).values())
    old, new = before.split("\n"), after.split("\n")
    lines: list[str] = []
    for change, start, end, new_start, new_end in SequenceMatcher(None, old, new, False).get_opcodes():
        lines += new[new_start:new_end]
        for number in range(start, end):
            if change != "equal" and number in comments and lost[comments[number]]:
                lost[comments[number]] -= 1
                lines.append(comments[number])
    return "\n".join(lines)


def _comments(text: str) -> dict[int, str]:
    """By the number of their line."""
    found = (match for match in _STRING_OR_COMMENT.finditer(text) if match[1])
    return {text.count("\n", 0, match.start()): match[1] for match in found}
