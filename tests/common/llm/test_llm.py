import asyncio
import json
import socket
import sys
import threading
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.common.config.settings import Config, ModelSettings
from switchboard.common.errors import ModelError
from switchboard.common.llm import LLM, count_tokens, embedded, find_json, fit_text
from switchboard.common.llm.replies import Transcript
from switchboard.common.protocol.messages import Usage
from tests.scripted_model import Reply, tool_call
from tests.website import Answer, Site

HELLO = [{"role": "user", "content": "Hello"}]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def client(server, **options):
    return LLM(ModelSettings(**{"url": server.url, "model": "scripted"} | options))


def chat(llm, messages=HELLO, **options):
    return asyncio.run(llm.chat(messages, **options))


def test_text_streams_and_tokens_are_counted(model):
    gate, pieces, llm = threading.Event(), [], client(model)
    model.queue(Reply(["The first half", gate, " and the rest."]))
    reply = chat(llm, on_text=lambda piece: (pieces.append(piece), gate.set()))
    assert reply.text == "".join(pieces) == "The first half and the rest."
    assert (llm.usage.calls, llm.usage.total_tokens) == (1, model.prompt_tokens + model.completion_tokens)


def test_every_request_is_reported_with_its_cost(model):
    calls = []
    options = ModelSettings(url=model.queue(Reply(status=503), "Hi").url, prices={"input": 2, "output": 10})
    llm = LLM(options, on_call=calls.append)
    chat(llm, phase="answer")
    failed, answered = calls
    assert "503" in failed.error and (answered.reply, answered.phase, answered.error) == (
        "Hi",
        "answer",
        None,
    )
    cost = (model.prompt_tokens * 2 + model.completion_tokens * 10) / 1e6
    assert (answered.cost, llm.usage.cost, llm.usage.unpriced) == (cost, cost, 0)


@quick
@given(st.text("ab <>/think\n", max_size=20), st.text("ab{}<", min_size=1, max_size=20), st.integers(1, 9))
def test_thinking_is_dropped_however_the_stream_is_cut(thought, answer, size):
    pieces, raw = [], f"\n<think>{thought}</think>\n\n{answer}"
    transcript = Transcript(pieces.append)
    for start in range(0, len(raw), size):
        transcript.add(raw[start : start + size])
    transcript.finish(transcript.text())
    assert transcript.text() == "".join(pieces) == answer


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"city": "Oslo"}\n```',
        '<think>Maybe {"city": "Rome"}?</think>{"city": "Oslo"}',
        'Maybe {"city": "Rome"}?\n</think>\n{"city": "Oslo"}',
        'Sure [see below]: {"city": "Oslo"}. Anything else?',
    ],
)
def test_json_is_found_in_fences_and_prose(model, text):
    assert asyncio.run(client(model.queue(text)).json(HELLO, CITY)) == {"city": "Oslo"}


def test_a_part_of_broken_json_does_not_pass_for_the_whole():
    with pytest.raises(ValueError, match="not valid"):
        find_json('{"steps": [{"do": "a"}, {"do": ')


def test_invalid_json_is_asked_again_with_its_error_a_bounded_number_of_times(model):
    model.queue({"city": 7}, {"city": "Oslo"})
    assert asyncio.run(client(model).json(HELLO, CITY)) == {"city": "Oslo"}
    assert 'city: 7 is not of type "string"' in model.requests[1].last
    model.on("agent", "I would rather not.")
    with pytest.raises(ModelError, match=r"no valid JSON in 3 tries.*rather not"):
        asyncio.run(client(model).json(HELLO, CITY))


@pytest.mark.parametrize("takes", ["json_object", None])
def test_an_endpoint_that_refuses_schemas_gets_it_in_the_prompt_from_then_on(model, takes):
    def picky(request):
        kind = request.body.get("response_format", {}).get("type")
        return {"city": "Oslo"} if kind in (takes, None) else Reply("That is unavailable.", status=400)

    async def twice(llm):
        await llm.json(HELLO, CITY)
        model.requests.clear()
        return await llm.json(HELLO, CITY)

    assert asyncio.run(twice(client(model.on("agent", picky)))) == {"city": "Oslo"}
    [request] = model.requests
    assert request.body.get("response_format", {}).get("type") == takes
    assert '"required": ["city"]' in request.text


def test_refused_parameters_are_renamed_or_dropped(model):
    def picky(request):
        names = [name for name in ("max_tokens", "temperature") if name in request.body]
        return Reply(f"Unsupported parameter: '{names[0]}'", status=400) if names else "fine"

    assert chat(client(model.on("agent", picky), max_tokens=9, temperature=0)).text == "fine"
    assert model.requests[-1].body["max_completion_tokens"] == 9


def test_patterns_stay_out_of_the_grammar_and_are_still_checked(model):
    schema = {"type": "object", "properties": {"pattern": {"type": "string", "pattern": r"^\d+$"}}}
    model.queue({"pattern": "x"}, {"pattern": "12"})
    assert asyncio.run(client(model).json(HELLO, schema)) == {"pattern": "12"}
    assert model.requests[0].schema["properties"] == {"pattern": {"type": "string"}}


@pytest.mark.parametrize(
    "reply",
    [
        tool_call("weather", city="Oslo"),
        '{"name": "weather", "arguments": {"city": "Oslo"}}',
        '```json\n[{"name": "weather", "parameters": {"city": "Oslo"}}]\n```',
        '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>',
    ],
)
def test_a_tool_call_may_come_as_plain_text(model, reply):
    pieces = []
    [call] = chat(client(model.queue(reply)), tools=TOOLS, on_text=pieces.append).tool_calls
    assert (call.name, json.loads(call.arguments), pieces) == ("weather", {"city": "Oslo"}, [])


@pytest.mark.parametrize("text", ['{"name": "Ada"}', 'Call {"name": "weather", "arguments": {}} yourself.'])
def test_other_json_stays_text(model, text):
    pieces = []
    reply = chat(client(model.queue(text)), tools=TOOLS, on_text=pieces.append)
    assert (reply.text, reply.tool_calls, "".join(pieces)) == (text, [], text)


def test_a_model_without_tools_gets_them_in_its_prompt(model):
    model.queue(Reply("This model does not support tools", status=400), {"answer": "Sunny."})
    assert chat(client(model), tools=TOOLS).text == "Sunny."
    assert not model.requests[1].tools and '"name": "weather"' in model.requests[1].text


def test_passing_failures_are_retried_a_bounded_number_of_times(model):
    model.queue(Reply(status=429), Reply(status=503), "fine")
    assert chat(client(model)).text == "fine"
    model.on("agent", Reply("overloaded", status=500)).requests.clear()
    with pytest.raises(ModelError, match="HTTP 500: overloaded"):
        chat(client(model))
    assert len(model.requests) == 3


@pytest.mark.parametrize(("again", "heard"), [("one two three", "one two three"), ("a new reply", "one tw")])
def test_a_broken_stream_is_retried_without_repeating_text(model, again, heard):
    pieces = []
    model.queue(Reply("one tw", finish=None), again)
    assert chat(client(model), on_text=pieces.append).text == again
    assert "".join(pieces) == heard


def test_errors_give_the_cause_and_the_fix(model):
    def failure(**options):
        with pytest.raises(ModelError) as caught:
            chat(client(model, retries=0, **options))
        return str(caught.value)

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "Cannot reach" in failure(url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
    assert "Write it like http://" in failure(url="localhost:11434")
    model.queue(Reply("The model `scriptd` does not exist", status=404))
    assert "Did you mean 'scripted'?" in failure(model="scriptd")
    model.queue(Reply("Incorrect key: sk-wrong-key", status=401))
    assert "refused the key" in (said := failure(key="sk-wrong-key")) and "sk-wrong-key" not in said
    model.queue(Reply("This exceeds the maximum context length", status=400))
    assert "Set `context`" in failure()
    model.queue(Reply([threading.Event()]))
    assert "raise `timeout`" in failure(timeout=0.3)
    model.queue(Reply("<think>Well", finish="length"))
    assert "Raise `max_tokens`" in failure()


def test_servers_that_do_not_stream_or_are_no_model():
    with Site() as site:
        site["/v1/chat/completions"] = Answer(
            {"choices": [{"message": {"content": "whole"}}]}, type="application/json"
        )
        assert chat(client(site)).text == "whole"
        site["/v1/chat/completions"] = "<html>Welcome</html>"
        with pytest.raises(ModelError, match="does not answer like"):
            chat(client(site))


def test_the_context_size_and_the_only_model_come_from_the_server(model):
    model.context = 4096
    assert asyncio.run(client(model).context_size()) == 4096
    assert asyncio.run(client(model, context=2048).context_size()) == 2048
    chat(client(model.queue("hi"), model=""))
    assert model.requests[0].body["model"] == "scripted"


def test_ollama_is_asked_through_its_own_api():
    facts = {"model_info": {"qwen3.context_length": 8192}, "capabilities": ["tools", "thinking"]}
    lines = [
        {"message": {"content": '{"city":'}},
        {"message": {"content": '"Oslo"}'}, "done": True, "eval_count": 5},
    ]
    with Site() as site:
        site["/api/version"] = Answer({"version": "0.24.0"}, type="application/json")
        site["/api/show"] = Answer(facts, type="application/json")
        site["/api/chat"] = Answer("\n".join(map(json.dumps, lines)), type="application/x-ndjson")
        llm = client(site)
        assert asyncio.run(llm.json(HELLO, CITY)) == {"city": "Oslo"}
        with pytest.raises(ModelError, match="Raise `context`"):
            chat(llm, [{"role": "user", "content": "word " * 20_000}])
    [sent] = [hit.json for hit in site.posts("/api/chat")]
    assert (sent["format"], sent["options"]["num_ctx"], sent["truncate"]) == (
        CITY,
        8192,
        False,
    )
    assert llm.usage.completion_tokens == 5


def test_a_coding_cli_can_be_the_model(monkeypatch):
    async def complete(name, messages, schema, model):
        return json.dumps({"city": f"{name}/{model}"}), Usage(prompt_tokens=3)

    monkeypatch.setitem(sys.modules, "switchboard.common.llm.coding_cli", SimpleNamespace(complete=complete))
    tables = {"llm": {"url": "http://localhost/v1", "model": "other"}, "router": {"url": "cli:claude"}}
    llm = LLM(Config(tables, {}).llm("router"))
    assert asyncio.run(llm.json(HELLO, CITY)) == {"city": "claude/"}
    assert (llm.usage.total_tokens, llm.usage.calls) == (3, 1)


def test_with_no_endpoint_and_no_model_node_the_error_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path))
    monkeypatch.setattr(embedded, "_RESTART_SECONDS", 0.1)
    with pytest.raises(ModelError, match="no `model` node"):
        chat(LLM(ModelSettings()))


@quick
@given(st.text(max_size=50), st.integers(1, 200), st.integers(30, 500))
def test_fitted_text_fits_and_says_what_is_missing(piece, times, tokens):
    fitted = fit_text(piece * times, tokens)
    assert count_tokens(fitted) <= tokens
    assert fitted == piece * times or "characters left out" in fitted
