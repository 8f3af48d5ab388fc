"""Keeps a chat app from loading what an answer names, which would tell a host what the address carries.

Code stays as it is, such as `vec![1]`, where readers with and without HTML agree that it is code.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_TAGS = (
    "img|image|picture|source|video|audio|track|i?frame|embed|object|input|link|style|script|svg|meta|base"
)
_ATTRIBUTE = r"(?:(?<=style)|(?<=background))\s*+="  # with these, any tag can load a picture
_LOADER = re.compile(rf"(?<!!)!++\[|<(?=(?:{_TAGS})(?![^\s/>]))|{_ATTRIBUTE}", re.IGNORECASE)
_JSON_SPELLINGS = str.maketrans({sign: f"\\u{ord(sign):04x}" for sign in "!<="})
_UNFINISHED = re.compile(r"(?:(?<!!)!++|<[a-z]{0,7})\Z", re.IGNORECASE)
_GROWTH = 1.125  # between two parses of a growing text, so that all of them take linear time
_LINE_END = re.compile(r"\r\n?|\n")


def without_images(text: str) -> str:
    """An image becomes a link to it, and a tag that loads something becomes text."""
    if not (places := _live(text)):
        return text
    result = _LOADER.sub(lambda found: _harmless(found) if found.start() in places else found[0], text)
    # The change can move the bounds of code. That takes a text that was written to do so.
    return _LOADER.sub(_harmless, result) if _live(result) else result


def json_without_images(text: str) -> str:
    """The same value, spelt so that Markdown finds nothing in it."""
    return _LOADER.sub(lambda found: found[0].translate(_JSON_SPELLINGS), text)


class GrowingText:
    """Says how much of a text that is still being written `without_images` will leave as it is."""

    def __init__(self) -> None:
        self._parsed = 0  # the text's length when it last was
        self._stuck: int | None = None  # the place of what only the text's end can decide

    def settled_length(self, text: str, known: int) -> int:
        """The first `known` characters are settled already."""
        first = _LOADER.search(text, known)
        if first and first.start() == self._stuck:
            return first.start()
        unfinished = _UNFINISHED.search(text, known)
        end = unfinished.start() if unfinished else len(text)
        if not first or first.start() >= end:
            return end
        whole_lines = text[: text.rfind("\n") + 1]
        has_grown = len(whole_lines) > self._parsed * _GROWTH
        if first.start() >= len(whole_lines) or not has_grown:
            return first.start()
        self._parsed = len(whole_lines)
        in_blocks = _in_code(whole_lines, spans=False)  # a span may yet be closed otherwise
        places = (each.start() for each in _LOADER.finditer(text, known, end))
        end = next((place for place in places if place not in in_blocks), end)
        self._stuck = end if end < len(whole_lines) else None
        return end


def closing_fence(text: str) -> str:
    """What ends the block of code that a text stops in, if it does."""
    last = _reader(html=False).parse(f"{text}\n\nafter")[-1]
    return f"\n{last.markup}" if last.type == "fence" else ""


def _harmless(found: re.Match[str]) -> str:
    if found[0].endswith("="):
        return found[0].replace("=", "&#61;")
    return "&lt;" if found[0] == "<" else "[image: "


def _live(text: str) -> set[int]:
    can_load = {"[": "](" in text or "]:" in text, "<": True, "=": "<" in text}  # by a loader's last sign
    places = {found.start() for found in _LOADER.finditer(text) if can_load[found[0][-1]]}
    return places and places - _in_code(text, spans=True)


def _in_code(text: str, spans: bool) -> set[int]:
    line_starts = [end.end() for end in _LINE_END.finditer(text)]
    line_of = {found.start(): bisect_right(line_starts, found.start()) for found in _LOADER.finditer(text)}
    counts = Counter(line_of.values())
    without_html, with_html = (
        set(_code_lines(_reader(html).parse(text), counts, spans)) for html in (False, True)
    )
    return {place for place, line in line_of.items() if line in without_html and line in with_html}


def _code_lines(tokens: list["Token"], counts: Counter[int], spans: bool) -> Iterator[int]:
    """A span has no place of its own, so a paragraph counts if its spans hold all that its lines do."""
    in_spans: Counter[range] = Counter()
    for token in tokens:
        lines = range(*token.map) if token.map else range(0)
        if token.type in ("fence", "code_block"):
            yield from lines[1:] if token.type == "fence" else lines
        elif spans:
            code = (child.content for child in token.children or () if child.type == "code_inline")
            in_spans[lines] += sum(len(_LOADER.findall(content)) for content in code)
    for lines, count in in_spans.items():
        if count and count == sum(counts[line] for line in lines):
            yield from lines


@cache
def _reader(html: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("js-default", {"html": html})
