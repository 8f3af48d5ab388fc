"""Keeps the keys that this process knows out of its messages and its children."""

import json
import os
import re

_SECRET_NAME = re.compile(r"(?:^|[_-])(?:API)?(?:KEY|TOKEN|SECRET|PASSWORD|AUTHORIZATION)$", re.IGNORECASE)
_known: set[str] = set()


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def keep_secret(value: str) -> None:
    # Local servers take placeholders such as "ollama" or "not-needed"; hiding those would damage text.
    if len(value) >= 16 or (len(value) >= 8 and not value.isdigit() and re.search("[0-9]", value)):
        _known.update((value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]))


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):  # one key may hold another
        if secret in text:
            text = text.replace(secret, "[redacted]")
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
        if not name.startswith(ours) and value not in _known and not name.endswith("_API_KEY")
    }
    env["PATH"] = os.environ.get("SWITCHBOARD_CALLER_PATH") or env.get("PATH", os.defpath)
    return env
