import json
import random

import pytest

from switchboard.common.protocol.calls import PackedCall, name_of, pack, unpack
from switchboard.common.protocol.messages import ModelCall

TEXTS = ["", "a", "回答", '"]', "line\r\n", "\x00"]


def random_message(rng):
    content = rng.choice([*TEXTS, None, [{"type": "text", "text": rng.choice(TEXTS)}]])
    return {"role": rng.choice(["user", "assistant"]), "content": content}


@pytest.mark.parametrize("seed", range(20))
def test_calls_come_back_whole_and_no_part_is_sent_twice(seed):
    rng, sent, stored, messages = random.Random(seed), set(), {}, []
    for _ in range(30):
        messages = [*messages[: rng.randint(0, 12)], random_message(rng)]
        tools = rng.choice([[], [{"name": rng.choice(TEXTS)}]])
        call = ModelCall(messages=messages, reply=rng.choice(TEXTS), tools=tools, tool_calls=tools)
        packed = PackedCall.model_validate_json(pack(call, sent).row())
        for part in packed.parts:
            assert name_of(part) not in stored
            stored[name_of(part)] = json.loads(part)
        assert ModelCall(**unpack(packed.call, stored.get)) == call


def test_a_conversations_rows_do_not_grow_with_its_length():
    sent, messages, sizes = set(), [], []
    for turn in range(10, 40):
        messages.append({"role": "user", "content": f"{turn}" * 500})
        sizes.append(len(pack(ModelCall(messages=messages), sent).row()))
    assert len(set(sizes[1:])) == 1


def test_half_a_surrogate_pair_does_not_lose_the_call():
    assert pack(ModelCall(reply="a\ud83d"), set()).parts[0].startswith('"a')
