"""What a call counts for, when it breaks or its server counts nothing."""

import pytest

from switchboard.common.errors import ModelError
from tests.providers import CACHED, READ, Say, call_piece, chunk, refusal

CLAUDE = ("anthropic", "claude-sonnet-4-6")
LONG = "word " * 2000


def broken(user):
    with pytest.raises(ModelError):
        user.chat()
    return user.llm.usage


def test_the_input_that_a_server_stated_counts_when_its_stream_breaks(use, mock):
    mock.rule = lambda seen: Say("Half", thinking=LONG, end=None)
    user = use(*CLAUDE, retries=0)
    usage = broken(user)
    assert (usage.prompt_tokens, user.calls[0].cached_tokens) == (READ, CACHED)
    assert usage.completion_tokens > 2000 and usage.cost > 0.03


def test_a_call_that_we_stop_keeps_its_counts_and_is_marked(use, mock):
    mock.rule = lambda seen: Say(LONG, thinking=LONG)
    user = use(*CLAUDE)
    assert user.chat(max_tokens=10).truncated
    [call] = user.calls
    assert call.truncated and call.prompt_tokens == READ and call.completion_tokens > 2000


@pytest.mark.parametrize("who", [CLAUDE, ("gemini", "gemini-2.5-pro"), ("", "m"), ("ollama", "m")])
def test_a_stream_that_closes_during_thinking_is_a_call(use, mock, who):
    if "ollama" in who:
        mock.pages |= {"/api/version": {"version": "1"}, "/api/show": {"model_info": {}}}
    mock.rule = lambda seen: Say(thinking=LONG, end=None)
    usage = broken(use(*who, retries=0))
    assert usage.calls == 1 and usage.completion_tokens > 2000


def test_a_refused_request_costs_nothing(use, mock):
    mock.rule = lambda seen: refusal(503, "Down.")
    assert broken(use(retries=0)).calls == 0


def test_thinking_tools_and_arguments_are_estimated(use, mock):
    call = call_piece("f", {"text": LONG}, index=0, id="a")
    mock.rule = lambda seen: [chunk(reasoning_content=LONG), chunk("tool_calls", tool_calls=[call])]
    user = use()
    user.chat(tools=[{"name": "f", "description": LONG}])
    assert user.llm.usage.prompt_tokens > 2000 and user.llm.usage.completion_tokens > 4000


@pytest.mark.parametrize(("prices", "cost"), [({}, 3), ({"cache_write": 3.75}, 3.75)])
def test_cache_writes_may_have_their_own_price(use, mock, prices, cost):
    usage = {"input_tokens": 0, "cache_creation_input_tokens": 1_000_000, "output_tokens": 1}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    mock.rule = lambda seen: [{"type": "message_start", "message": head | {"usage": usage}}]
    user = use(*CLAUDE, retries=0, prices={"input": 3, "output": 0} | prices)
    assert broken(user).cost == cost
