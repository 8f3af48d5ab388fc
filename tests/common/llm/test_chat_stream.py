import asyncio
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from switchboard.common.errors import ModelError
from tests.providers import call_piece, chunk

ODD = st.sampled_from([None, 0, -1, 1.5, "", "x", [], ["x"], {}, {"x": 1}, [{}], True])


def some(**fields):
    return st.fixed_dictionaries({}, optional={name: value | ODD for name, value in fields.items()})


CALL = some(index=st.just(0), id=st.just("a"), function=some(name=st.just("f"), arguments=st.just("{}")))
DELTA = some(content=st.just("Hi"), reasoning=st.just("Hm"), tool_calls=st.lists(CALL, max_size=2))
USAGE = some(prompt_tokens=st.just(3), completion_tokens=st.just(2), total_tokens=st.just(5))
CHOICES = st.lists(some(delta=DELTA, finish_reason=st.just("stop")), max_size=1)
CHUNK = some(choices=CHOICES, usage=USAGE, created=st.just(1), model=st.just("m"), id=st.just("c"))


@settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(CHUNK, max_size=3))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_stream_gives_a_reply_or_a_model_error(use, mock, chunks):
    mock.rule = lambda seen: [*chunks, "data: [DONE]"]
    with suppress(ModelError):
        assert isinstance(use(retries=0).chat().text, str)


@pytest.mark.parametrize(
    "usage", [None, {"prompt_tokens": 3, "completion_tokens": 2}, {"prompt_tokens": None, "total_tokens": 5}]
)
def test_a_server_may_leave_fields_out(use, mock, usage):
    mock.rule = lambda seen: [{"choices": [{"delta": {"content": "Hi"}}], "usage": usage}, "data: [DONE]"]
    user = use()
    assert user.chat().text == "Hi" and user.llm.usage.total_tokens


def test_malformed_arguments_reach_the_caller_and_stay_out_of_the_history(use, mock):
    mock.rule = lambda seen: [chunk("stop", reasoning="Hm", tool_calls=[call_piece("f", '{"a": ', id="1")])]
    user = use()
    reply = user.chat(tools=[{"name": "f"}])
    assert reply.tool_calls[0].arguments == '{"a": '
    result = {"role": "tool", "tool_call_id": "1", "content": "Error"}
    asyncio.run(user.llm.chat([{"role": "user", "content": "Hello"}, reply.message(), result]))
    assert mock.requests[-1].body["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


def ending_with(reason):
    return lambda seen: [chunk(content="Half a sen"), chunk(reason), "data: [DONE]"]


@pytest.mark.parametrize("reason", [None, "stop", "STOP", "eos", "eos_token", "end_turn", "stop_sequence"])
def test_servers_have_many_words_for_a_whole_reply(use, mock, reason):
    mock.rule = ending_with(reason)
    reply = use().chat()
    assert (reply.text, reply.truncated) == ("Half a sen", False)


@pytest.mark.parametrize("reason", ["MAX_TOKENS", "model_context_window_exceeded"])
def test_servers_have_many_words_for_a_cut_reply(use, mock, reason):
    mock.rule = ending_with(reason)
    assert use().chat().truncated


@pytest.mark.parametrize(
    ("reason", "words"), [("SAFETY", "filtered"), ("refusal", "filtered"), ("NEW_THING", "off: NEW_THING")]
)
def test_a_reply_that_ends_for_another_reason_fails(use, mock, reason, words):
    mock.rule = ending_with(reason)
    with pytest.raises(ModelError, match=words):
        use(retries=0).chat()
