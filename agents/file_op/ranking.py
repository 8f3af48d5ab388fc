"""Keeps the best of a search's matching lines. A word counts for more the fewer lines have it."""

import math
from collections import Counter
from typing import NamedTuple

from switchboard.agents.file_op.query import Match

_HELD = 5000  # lines, beyond which the worst are dropped


class Line(NamedTuple):
    path: str
    place: dict[str, int | str]
    text: str
    match: Match
    nearby: set[str]  # the query's words on its page, or in its file
    turn: int  # how many lines of its file matched in the same way before it


class Ranking:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.lines: list[Line] = []
        self.counts: Counter[tuple[str, ...]] = Counter()  # of lines, by the words that they have

    def add(self, line: Line) -> None:
        self.lines.append(line)
        if len(self.lines) > _HELD + self.limit:
            self.lines = self._sorted(self._weights())[: _HELD // 5 + self.limit]

    def best(self) -> tuple[list[Line], int]:
        """The lines to give, and how many more matched. One under half the best one's worth is noise."""
        weights = self._weights()
        worth = {words: sum(map(weights.__getitem__, words)) for words in self.counts}
        floor = max(worth.values(), default=0) / 2
        lines = [line for line in self._sorted(weights) if worth[line.match.words] >= floor][: self.limit]
        return lines, sum(count for words, count in self.counts.items() if worth[words] >= floor) - len(lines)

    def _weights(self) -> dict[str, float]:
        spread: Counter[str] = Counter()
        for words, count in self.counts.items():
            spread.update(dict.fromkeys(words, count))
        return {word: math.log(1 + self.counts.total() / count) for word, count in spread.items()}

    def _sorted(self, weights: dict[str, float]) -> list[Line]:
        """Among equals, files take turns, so that one of them does not fill the list."""

        def rank(line: Line) -> tuple[float, int, int]:
            own = math.fsum(weights[word] for word in line.match.words)
            nearby = math.fsum(weights[word] for word in line.nearby)
            return -(own + nearby / 2), -line.match.closeness, line.turn

        return sorted(self.lines, key=rank)
