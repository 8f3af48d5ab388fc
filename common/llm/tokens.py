"""Sizing text for a model whose tokenizer is unknown."""

import math
import string
from collections.abc import Callable, Sequence

from switchboard.common.secrets.markers import redact

# Tokens per byte, from small vocabularies, which spend the most. Any other byte counts as a whole token.
_RATES = (
    (string.ascii_lowercase.encode(), 0.27),
    (string.ascii_uppercase.encode(), 0.8),
    (b" ", 0.12),
    (bytes(range(0x80, 0x100)), 0.8),
)
_CHARS_PER_TOKEN = 9  # at most, by those rates


def count_tokens(text: str) -> int:
    """An estimate that errs high."""
    data, total = text.encode(errors="replace"), 0.0
    for group, rate in _RATES:
        rest = data.translate(None, group)
        total, data = total + (len(data) - len(rest)) * rate, rest
    return math.ceil(total) + len(data)


def fit_text(text: str, tokens: int) -> str:
    """The text, or its start and end around a note of how much is left out."""
    return _fit(redact(text), tokens)  # half of a secret would no longer be recognised


def fit_together(texts: Sequence[str], tokens: int, weights: Sequence[int] = ()) -> list[str]:
    """Fits texts in one budget. Short ones stay whole, and long ones share the rest, equally or by weight."""
    fitted = [redact(text) for text in texts]
    weights = weights or [1] * len(texts)
    weight_left = sum(weights)
    # The least demanding go first, so that what they leave over goes to the others.
    for index in sorted(range(len(texts)), key=lambda index: count_tokens(fitted[index]) / weights[index]):
        fitted[index] = _fit(fitted[index], tokens * weights[index] // weight_left)
        tokens -= count_tokens(fitted[index])
        weight_left -= weights[index]
    return fitted


def first_part(text: str, tokens: int) -> str:
    """The start of a text that is read part by part. It ends with a whole line where that loses little."""
    part = text[: max(1, _most_that_fits(lambda keep: text[:keep], len(text), tokens))]
    line_end = part.rfind("\n") + 1
    if len(part) < len(text) and line_end > len(part) * 0.8:
        return part[:line_end]
    return part


def _fit(text: str, tokens: int) -> str:
    def shortened(keep: int) -> str:
        if keep == len(text):
            return text
        head, tail = text[: keep - keep // 3], text[len(text) - keep // 3 :]
        return f"{head}\n[{len(text) - keep:,} characters left out]\n{tail}"

    return shortened(_most_that_fits(shortened, len(text), tokens))


def _most_that_fits(shortened: Callable[[int], str], length: int, tokens: int) -> int:
    """About how many of `length` characters can be kept."""
    keep = min(length, max(tokens, 0) * _CHARS_PER_TOKEN)
    while keep and (size := count_tokens(shortened(keep))) > tokens:
        keep = int(keep * min(0.95, tokens / size))
    return keep
