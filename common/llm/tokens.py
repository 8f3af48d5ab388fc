"""Sizing text for a model whose tokenizer is unknown."""

import math
import string

from switchboard.common.secrets.markers import redact

# Tokens per byte, from small vocabularies, which spend the most. Any other byte counts as a whole token.
_RATES = (
    (string.ascii_lowercase.encode(), 0.27),
    (string.ascii_uppercase.encode(), 0.8),
    (b" ", 0.12),
    (bytes(range(0x80, 0x100)), 0.8),
)


def count_tokens(text: str) -> int:
    """An estimate that errs high."""
    data, total = text.encode(errors="replace"), 0.0
    for group, rate in _RATES:
        rest = data.translate(None, group)
        total, data = total + (len(data) - len(rest)) * rate, rest
    return math.ceil(total) + len(data)


def fit_text(text: str, tokens: int) -> str:
    """The text, or its start and end around a note of how much is left out."""
    text = redact(text)  # half of a secret would no longer be recognised
    keep = min(len(text), max(tokens, 0) * 9)
    while True:
        head, tail = text[: keep - keep // 3], text[len(text) - keep // 3 :]
        fitted = text if keep == len(text) else f"{head}\n[{len(text) - keep:,} characters left out]\n{tail}"
        if (size := count_tokens(fitted)) <= tokens or not keep:
            return fitted
        keep = max(0, int(keep * min(0.95, tokens / size)))
