"""Finds the addresses that stand in a text, each in the one spelling by which it is compared."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote_plus

_LONGEST = 1500  # ten of these fit in the part of an input that the journal keeps
_URL = re.compile(r"https?://[^\s<>\"`\u2018-\u201f\u3000-\u303f\uff00-\uff65]+", re.IGNORECASE)
_ASCII_WORD = re.compile(r"[!#-;=?-~]+")
_TELLING_WORD = re.compile(r"\w{4,}")
_OPENING, _CLOSING = "([{'`*", ")]}'`*.,;:!?\u2026"


def spelling(address: str) -> str:
    """Drops only what changes nothing in the request that goes out."""
    address = address.strip().removeprefix("https://")
    host, _, path = address.removeprefix("http://").partition("/")
    is_root = host and not path and not {"?", "#"} & set(host)
    return address.removesuffix("/") if is_root else address


def texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from texts(part)


def links_in(value: Any) -> set[str]:
    """A field that is one URL counts whole. In prose, a URL ends before its sentence's punctuation."""
    found: list[str] = []
    for text in texts(value):
        found += [text] if _URL.fullmatch(text) else map(_without_punctuation, _URL.findall(text))
    return {spelling(link) for link in found if len(link) <= _LONGEST}


def named_in(value: Any) -> set[str]:
    """A person also writes `example.com`, or a feed's name, and in some scripts with no space around it."""
    words = (word for text in texts(value) for word in _ASCII_WORD.findall(text) if len(word) <= _LONGEST)
    return links_in(value) | {spelling(_without_punctuation(word.lstrip(_OPENING))) for word in words}


def without_echoes(links: set[str], query: str) -> set[str]:
    """The links of a search's result, but for those that an engine may have made of the query."""
    query = _plain(query).strip()
    wholes, words = {query, *links_in(query)}, set(_TELLING_WORD.findall(query))

    def is_echo(link: str) -> bool:
        parameters = "".join(re.split("[?#]", link, maxsplit=1)[1:])
        is_repeated = link in query or any(whole in link for whole in wholes)
        return is_repeated or not words.isdisjoint(_TELLING_WORD.findall(parameters))

    return {link for link in links if not is_echo(_plain(link))}


def _plain(text: str) -> str:
    return unquote_plus(text).casefold()


def _without_punctuation(word: str) -> str:
    bare = word.rstrip(_CLOSING)
    closes_own_bracket = bare.count("(") > bare.count(")") and word[len(bare) :].startswith(")")
    return f"{bare})" if closes_own_bracket else bare
