"""Prints the most frequent words of standard input."""

import re
import sys
from collections import Counter


def most_frequent(text: str, count: int = 10) -> list[tuple[str, int]]:
    return Counter(re.findall(r"\w+", text.casefold())).most_common(count)


def main() -> None:
    for word, times in most_frequent(sys.stdin.read()):
        print(times, word)
