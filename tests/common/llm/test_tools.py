import asyncio
import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.common.llm.chat_stream import Calls
from switchboard.common.llm.exchange import Request
from switchboard.common.llm.tools import renamed
from tests.providers import RESULT, Say, call_piece

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@quick
@given(st.lists(st.text("a_.1天气é", min_size=1, max_size=4) | st.text("ab", min_size=64), unique=True))
def test_names_in_any_script_stay_distinct(names):
    sent, own = renamed(Request([], tools=[{"function": {"name": name}} for name in names]))
    plain = [tool["function"]["name"] for tool in sent.tools or []]
    assert [own[name] for name in plain] == names
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in plain)


@quick
@given(
    st.lists(st.tuples(st.sampled_from(["read", "delete"]), st.text('a{}"', max_size=3)), max_size=4),
    st.sampled_from(["own", "shared", "none"]),
    st.sampled_from(["own", "shared", "none"]),
    st.booleans(),
    st.integers(1, 20),
)
def test_calls_stay_apart_however_a_server_labels_their_pieces(calls, indexes, ids, repeats_name, size):
    numbering, read = Calls(), {}
    for number, (name, path) in enumerate(calls):
        labels, text = {"own": number, "shared": 0, "none": None}, json.dumps({"path": path})
        for start in range(0, len(text), size):
            id = None if ids == "none" or start else f"id{labels[ids]}"
            said = name if repeats_name or not start else None
            piece = numbering.numbered(
                call_piece(said, text[start : start + size], index=labels[indexes], id=id)
            )
            call = read.setdefault(piece["index"], ["", ""])
            call[0] += piece["function"]["name"] or ""
            call[1] += piece["function"]["arguments"]
    assert [(name, json.loads(text)["path"]) for name, text in read.values()] == calls


def test_a_message_built_by_hand_still_gets_its_thinking_back(use, mock):
    mock.thinking, user = "Let me see.", use()
    [call] = user.chat(tools=[{"name": "weather"}]).tool_calls
    entry = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
    messages = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": None, "tool_calls": [entry]},
        {"role": "tool", "tool_call_id": call.id, "content": RESULT},
    ]
    asyncio.run(user.llm.chat(messages))
    assert mock.requests[-1].body["messages"][1]["reasoning_content"] == "Let me see."


def test_a_callers_limit_bounds_the_visible_text(use, mock):
    mock.rule = lambda seen: Say(f"<think>{'Hm. ' * 500}</think>{'word ' * 500}")
    reply = use().chat(max_tokens=20)
    assert reply.truncated and 80 <= len(reply.text) <= 100


def test_pictures_pass_in_openais_shape(use, mock):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    use().chat(text=[{"type": "text", "text": "What is this?"}, picture])
    assert mock.requests[0].body["messages"][0]["content"][1] == picture
