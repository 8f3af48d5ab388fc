"""What a search looks for, and which of it a line has."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from switchboard import InputError
from switchboard.agents.file_op import patterns

_WORDS = 32
# Not a dot, `?`, `+` or parentheses alone: those are common in questions, file names and code.
_PATTERN_SIGN = re.compile(r"[\\|\[]|^\^|\$$|[.)][*+]|\(\?|\{\d+,?\d*\}|[A-Za-z)][?*+][A-Za-z]")
# Thai, Lao, Burmese, Khmer, Japanese and Chinese
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_RUN = re.compile(f"([{_UNSPACED}]+)|[^\\s{_UNSPACED},;?!、。]+")
_PUNCTUATION = "\"'`.:()<>{}*“”‘’«»「」『』《》【】¿¡،؟"
# Accents, Hebrew and Arabic vowel signs, the Arabic stretch and the soft hyphen, which people do not type.
_OPTIONAL = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\u0670\u0640\u00ad]")
# What Unicode does not take apart into a plain character and a mark.
_PLAIN = {"’": "'", "\u2010": "-", "ı": "i", "ł": "l", "ø": "o", "đ": "d", "ħ": "h"}
_GAP = r"(?=\s)[^\S\n]*+\n?+[^\S\n]*+"  # between the words of a phrase: spaces, and at most one line end


class Match(NamedTuple):
    words: tuple[str, ...]  # of the query, that the line has
    closeness: int  # 3 for the query as it was written, down to 0 for its words inside other words


def fold(text: str) -> str:
    """Without case, accents and differences of width. Line ends stay as they are."""
    if text.isascii():
        return text.lower()
    bare = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text)).casefold()
    for special, plain in _PLAIN.items():
        bare = bare.replace(special, plain)
    return unicodedata.normalize("NFC", bare)


class Query:
    def __init__(self, text: str) -> None:
        self.text = text.strip()
        self.phrase = " ".join(fold(text).split())
        if not self.phrase:
            raise InputError("`query` is empty. Give words or a regular expression.")
        self.pattern: patterns.Matcher | None = None
        self._quoted: re.Pattern[str] | None = None
        self.problem = ""  # why it is no pattern, though it looks like one
        self.words = [self.phrase]
        if _PATTERN_SIGN.search(self.text):
            try:
                self.pattern = patterns.LinePattern(unicodedata.normalize("NFC", f"(?i){text}"))
            except InputError as error:
                self.problem = str(error)
        elif len(self.phrase) > 2 and self.phrase[0] == self.phrase[-1] == '"':
            self.text, self.phrase = self.text[1:-1], self.phrase[1:-1]
            self.words = [self.phrase]
            self._quoted = re.compile(_GAP.join(map(re.escape, re.split("(?<=.) (?=.)", self.phrase))))
        else:
            self.words = list(dict.fromkeys(_words(self.phrase))) or self.words
            self.phrase = self.phrase.rstrip("?!.。") or self.phrase
        if len(self.words) > _WORDS:
            raise InputError(f"`query` has more than {_WORDS} words. Give the few that matter.")
        self._whole = {word: re.compile(_alone(word)).search for word in self.words}

    def matches(self, text: str, end: str = "\n") -> Iterator[tuple[int, Match]]:
        """Each matching line's index."""
        folded = fold(text)
        if self._quoted:
            yield from self._phrases(self._quoted, text, folded, end)
            return
        present = [word for word in self.words if word in folded]
        if not present and not self.pattern:
            return
        lines = zip(text.removesuffix(end).split(end), folded.split(end), strict=False)
        for index, (line, plain) in enumerate(lines):
            if words := tuple([word for word in present if word in plain]):
                is_whole = all(self._whole[word](plain) for word in words)
                yield index, Match(words, is_whole + (self.phrase in plain) + (self.text in line))
            elif self.pattern and self.pattern(unicodedata.normalize("NFC", line.removesuffix("\r"))):
                yield index, Match((self.phrase,), 1)

    def _phrases(
        self, quoted: re.Pattern[str], text: str, folded: str, end: str
    ) -> Iterator[tuple[int, Match]]:
        """A phrase that runs on into the next line belongs to the line where it starts."""
        lines: list[tuple[str, str]] = []
        index = start = 0
        while found := quoted.search(folded, start):
            lines = lines or list(zip(text.split(end), folded.split(end), strict=True))
            index += folded.count(end, start, found.start())
            line, plain = lines[index]
            is_whole = bool(self._whole[self.phrase](" ".join(plain.split())))
            yield index, Match((self.phrase,), 1 + is_whole + (self.text in line))
            if (start := folded.find(end, found.start()) + 1) == 0:
                return
            index += 1

    def position(self, line: str) -> int:
        """Near where a long line matches: the length of its shortest start that matches as well."""

        def merit(size: int) -> int:
            start = " ".join(fold(line[:size]).split())
            if self.phrase in start or (self.pattern and self.pattern(line[:size])):
                return len(self.phrase) * 2
            return max((len(word) for word in self.words if word in start), default=0)

        return bisect_left(range(len(line)), merit(len(line)), key=merit)


def _words(phrase: str) -> Iterator[str]:
    """Scripts without spaces are taken in overlapping pairs of characters, which needs no dictionary."""
    for run in _RUN.finditer(phrase):
        if run[1]:
            yield from (run[1][at : at + 2] for at in range(max(1, len(run[1]) - 1)))
        elif word := run[0].strip(_PUNCTUATION):
            yield word if any(map(str.isalnum, word)) else run[0]  # `->` is not `-`


def _alone(word: str) -> str:
    return rf"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])"
