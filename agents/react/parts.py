"""Long material cut into parts that each fit a model, and that know where they came from."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from switchboard.agents.shared.excerpts import readable
from switchboard.llm import count_tokens, first_part
from switchboard.text import clip, redact

_SOURCE_FIELDS = ("url", "link", "path")
_PLACE_FIELDS = ("page", "sheet", "slide", "line")
_HEADING = re.compile(
    r"(?:^|(?<=^text: ))(?=\[(?:Page|Slide|Sheet) [^\n]+\]$)", re.MULTILINE
)  # in a document
_PLACE = re.compile(r"\[(Page|Slide|Sheet) (.+?)(?: of \d+)?[:\]]")
_SOURCE_CHARS = 300
_LISTED_PLACES = 3
_CHARS_PER_TOKEN = 10  # more than any text has


class Passage(NamedTuple):
    source: str  # an address, a file or a step
    place: str  # within it, such as "page 3"
    text: str

    @property
    def title(self) -> str:
        return f"From {self.source}, {self.place}:" if self.place else f"From {self.source}:"


@dataclass
class Part:
    passages: list[Passage] = field(default_factory=list)
    tokens: int = 0

    @property
    def text(self) -> str:
        return "\n\n".join(f"{passage.title}\n{passage.text}" for passage in self.passages)

    @property
    def sources(self) -> str:
        places: dict[str, dict[str, None]] = defaultdict(dict)
        for passage in self.passages:
            places[passage.source][passage.place] = None
        return "; ".join(_named(source, [*filter(None, each)]) for source, each in places.items())


def _named(source: str, places: list[str]) -> str:
    if len(places) > _LISTED_PLACES:
        return f"{source}, {places[0]} to {places[-1]}"
    return ", ".join([source, *places])


def passages_of(results: dict[str, Any], origins: dict[str, str], task: str) -> list[Passage]:
    """Steps' results by their sources and pages, each once, less what the task already holds."""
    found: list[Passage] = []
    for step, result in results.items():
        found += _within(result, origins.get(step, f"step {step}"), task)
    return list(dict.fromkeys(passage for passage in found if passage.text))


def _within(value: Any, source: str, task: str) -> Iterator[Passage]:
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for item in value:
            yield from _within(item, source, task)
        return
    fields = value if isinstance(value, dict) else {}
    named = next((fields[name] for name in _SOURCE_FIELDS if fields.get(name)), source)
    place = ", ".join(f"{name} {fields[name]}" for name in _PLACE_FIELDS if fields.get(name))
    source, place = (clip(redact(str(each)), _SOURCE_CHARS) for each in (named, place))
    for text in _HEADING.split(redact(readable(value, task))):
        heading = _PLACE.match(text)
        yield Passage(source, f"{heading[1].lower()} {heading[2]}" if heading else place, text)


def parts_of(passages: list[Passage], tokens: int, most: int) -> list[Part]:
    """At most `most` parts. Sources share a part only if they cannot each have their own."""
    pieces = [piece for passage in passages for piece in _split(passage, tokens)]
    parts = _packed(pieces, tokens, mixing=False)
    if len(parts) > most:
        parts = _packed(pieces, tokens, mixing=True)
    return _thinned(parts, most)


def _split(passage: Passage, tokens: int) -> Iterator[Passage]:
    tokens = max(tokens - count_tokens(passage.title) - 3, 16)
    start = 0
    while start < len(passage.text):
        text = first_part(passage.text[start : start + tokens * _CHARS_PER_TOKEN], tokens)
        yield passage._replace(text=text)
        start += len(text)


def _packed(pieces: list[Passage], tokens: int, mixing: bool) -> list[Part]:
    parts: list[Part] = []
    for piece in pieces:
        size = count_tokens(piece.title) + count_tokens(piece.text) + 3
        fits = parts and parts[-1].tokens + size <= tokens
        if not fits or not (mixing or parts[-1].passages[-1].source == piece.source):
            parts.append(Part())
        parts[-1].passages.append(piece)
        parts[-1].tokens += size
    return parts


def _thinned(parts: list[Part], most: int) -> list[Part]:
    """Leaves out the middle of the longest sources: a short one is read whole, and a log's cause is last."""
    by_source: dict[str, list[int]] = defaultdict(list)
    for index, part in enumerate(parts):
        by_source[part.passages[0].source].append(index)
    depth = {
        index: min(position, len(indexes) - 1 - position)
        for indexes in by_source.values()
        for position, index in enumerate(indexes)
    }
    kept = sorted(depth, key=lambda index: (depth[index], min(index, len(parts) - 1 - index)))[:most]
    return [parts[index] for index in sorted(kept)]
