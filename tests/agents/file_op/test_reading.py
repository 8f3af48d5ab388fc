import random

import pytest

from switchboard import InputError, StepError
from switchboard.common import limits

pytest_plugins = ["tests.workspace"]


@pytest.mark.parametrize("encoding, end", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_any_range_gives_exactly_those_lines(space, monkeypatch, encoding, end):
    monkeypatch.setattr(limits, "MIB", 7)
    dice = random.Random(1)
    for _ in range(60):
        lines = ["中é\f" * dice.randrange(4) + end for _ in range(dice.randint(2, 9))] + ["last"]
        lines = lines[: dice.choice([-1, None])]
        space["f"] = "".join(lines).encode(encoding)
        first = dice.randint(1, len(lines))
        last = dice.randint(first, 12)
        assert space.read("f", lines=f"{first}-{last}") == "".join(lines[first - 1 : last])
        assert space.read("f", lines=f"{first}-") == "".join(lines[first - 1 :])
        assert space.read("f", lines=first) == lines[first - 1]
        with pytest.raises(InputError, match=f"ends at line {len(lines)}"):
            space.read("f", lines=len(lines) + 1)


def test_a_file_past_the_limit_is_read_in_parts(space, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_BYTES", 100)
    space["log"] = "".join(f"{number}\n" for number in range(1, 1000))
    assert space.read("log", lines="998-") == "998\n999\n"
    for lines in ("", "1-"):
        with pytest.raises(InputError, match="Read a part"):
            space.read("log", lines=lines)


@pytest.mark.parametrize("input", [{"lines": "0-3"}, {"lines": "5-2"}, {"lines": "top"}, {"pages": "1"}])
def test_a_bad_range_says_what_to_write(space, input):
    space["f"] = "text"
    with pytest.raises(InputError, match="1-20"):
        space.read("f", **input)


def test_a_range_of_a_protected_file_asks_too(space):
    space[".env"] = "A=1"
    with pytest.raises(StepError, match="rejected"):
        space.read(".env", lines="1")
