"""Short names for values, to tell later whether they are the same."""

import hashlib
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json


def digest_of(value: Any, salt: str = "") -> str:
    """Of a JSON value. The order of a mapping counts, since a step can see it."""
    return digest_of_bytes(to_json(value), salt)


def digest_of_bytes(data: bytes, salt: str = "") -> str:
    return hashlib.blake2b(data, key=salt.encode(), digest_size=16).hexdigest()


def difference(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    """In words, how two sets of named digests differ. Empty if they do not."""
    if before == now:
        return ""
    first, *others = (name for name in {**now, **before} if before.get(name) != now.get(name))
    what = "is new" if first not in before else "is gone" if first not in now else "changed"
    return f"{first} {what} (and {len(others):,} more)" if others else f"{first} {what}"
