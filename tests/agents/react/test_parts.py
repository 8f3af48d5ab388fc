import random

import pytest

from switchboard.agents.react.parts import Passage, parts_of
from switchboard.common.llm import count_tokens


@pytest.mark.parametrize("seed", range(30))
def test_parts_fit_and_hold_every_character_under_its_own_source(seed):
    rng = random.Random(seed)
    words = ["word ", "LOUD", "\n", "中文", "12345", " "]
    passages = [
        Passage(f"file{number}", "", "".join(rng.choices(words, k=rng.choice([1, 30, 900]))))
        for number in range(rng.randint(1, 12))
    ]
    tokens = rng.randint(60, 900)
    parts = parts_of(passages, tokens, most=1000)
    assert all(count_tokens(part.text) <= tokens for part in parts)
    for passage in passages:
        pieces = [each.text for part in parts if part.sources == passage.source for each in part.passages]
        assert "".join(pieces) == passage.text
    assert len(parts_of(passages, tokens, most=3)) <= 3
