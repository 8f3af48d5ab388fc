"""Keeps the keys that this process knows out of its messages and its children."""

import json
import os
import re
from urllib.parse import quote

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(
    r"(?:(?:^|[_-])(?:(?:API)?(?:KEY|TOKEN|SECRET)|PASS|AUTHORIZATION)|PASSWORD|PASSWD)$", re.IGNORECASE
)
_known: set[str] = set()  # hidden in text
_withheld: set[str] = set()  # also kept from children


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def hide(value: str) -> None:
    """Keeps a key out of messages and logs."""
    # Local servers take placeholders such as "ollama" or "not-needed"; hiding those would damage text.
    if len(value) >= 16 or (len(value) >= 8 and not value.isdigit() and re.search("[0-9]|^sk-", value)):
        forms = (json.dumps(value), json.dumps(value, ensure_ascii=False))
        _known.update((value, quote(value, safe="", errors="replace"), *(form[1:-1] for form in forms)))


def keep_secret(value: str) -> None:
    """Hides a key that was given to Switchboard itself, and keeps it from children too."""
    hide(value)
    if value in _known or (len(value) >= 8 and not value.isalpha()):  # a word may also be the user's name
        _withheld.add(value)


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):  # one key may hold another
        if secret in text:
            text = text.replace(secret, REDACTED)
    return text


def unfinished_secret(text: str) -> int:
    """How many characters at the end of a stream's piece may be the start of a key."""
    sizes = (
        size for secret in tuple(_known) for size in range(1, len(secret)) if text.endswith(secret[:size])
    )
    return max(sizes, default=0)


def child_environment() -> dict[str, str]:
    """The environment as the user had it: no model keys, no configured secrets, none of our plumbing."""
    ours = ("SWITCHBOARD_", "DORA_")
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(ours) and value not in _withheld and not name.endswith("_API_KEY")
    }
    env["PATH"] = os.environ.get("SWITCHBOARD_CALLER_PATH") or env.get("PATH", os.defpath)
    return env
