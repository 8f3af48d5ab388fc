"""The values in one command, and which of them are plain words."""

import re
from dataclasses import dataclass
from functools import cached_property

from switchboard.agents.shell.syntax import HOLE, Word

OPTION = r"--\Z|--[^\s-]|-[^\s0-9-]"  # -3dB, a list item and a rule of dashes are none
_WORD = r"[\w./:@%+,-]*"


@dataclass
class Values:
    all: list[str]
    chosen: list[bool]  # true for a parameter, which the person gave

    def __getitem__(self, hole: int) -> str:
        return self.all[hole]

    def is_number(self, hole: int) -> bool:
        return bool(re.fullmatch(r"(?:-?[0-9]+(?:\.[0-9]+)*\s*)?", self[hole]))

    def is_chosen_option(self, hole: int) -> bool:
        return self.chosen[hole] and bool(re.fullmatch(f"(?={OPTION}){_WORD}(?:={_WORD})*", self[hole]))

    def is_plain(self, hole: int) -> bool:
        is_word = re.fullmatch(f"(?!{OPTION}){_WORD}", self[hole])
        return bool(is_word) or self.is_number(hole) or self.is_chosen_option(hole)

    @cached_property
    def texts(self) -> list[int]:
        """Those that are not plain, and those that might lose their folder and be an option."""
        holes = range(len(self.all))
        return [hole for hole in holes if not self.is_plain(hole) or "/-" in self[hole]]

    def fill(self, word: Word) -> str:
        holes = iter(word.holes)
        return re.sub(HOLE, lambda _: self[next(holes)], word.shape)

    def with_option(self, word: Word) -> Word:
        """An option that the person chose counts as written, since it decides what the next word is."""
        if not word.shape.startswith(HOLE) or not self.is_chosen_option(word.holes[0]):
            return word
        return Word(self[word.holes[0]] + word.shape[1:], word.holes[1:], word.expansions)
