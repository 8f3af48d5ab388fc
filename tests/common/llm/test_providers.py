"""Each provider's known behaviour, on a mock, through a plan and through a two-turn tool loop."""

import asyncio

import pytest

from switchboard.common.config.providers import PROVIDERS
from switchboard.common.errors import ModelError
from switchboard.common.llm.schemas import closed_object
from tests.providers import (
    CACHED,
    KEY,
    READ,
    RESULT,
    SIGNATURE,
    WRITTEN,
    Refusal,
    Say,
    call_piece,
    chat,
    chunk,
    refusal,
    usual,
)

GPT, CLAUDE, GEMINI = (
    ("openai", "gpt-5.2"),
    ("anthropic", "claude-opus-4-7"),
    ("gemini", "gemini-3.5-flash"),
)
DEEPSEEK = ("deepseek", "deepseek-v4-pro")
VERDICT = closed_object({"met": {"type": "boolean"}})
HELLO = [{"role": "user", "content": "Hello"}]
each_api = pytest.mark.parametrize(
    "who", [GPT, CLAUDE, GEMINI, DEEPSEEK, ("", "m")], ids=lambda who: who[0] or "url"
)


def is_second_turn(seen):
    return RESULT in seen.text


def once(reply):
    """A rule for every other request, so that the plan and each turn meet it."""
    count = iter(range(1000))
    return lambda seen: None if next(count) % 2 else reply


@pytest.mark.parametrize("provider", sorted(PROVIDERS))
@pytest.mark.filterwarnings("error::UserWarning")
def test_every_named_provider_gets_its_key_and_streams(use, mock, provider):
    use(provider, "vendor/some-model" if provider == "openrouter" else "some-model").works()
    assert len(mock.requests) == 3
    for seen in mock.requests:
        assert KEY in str(seen.headers) and (seen.body.get("stream") or "alt=sse" in seen.path)


@each_api
def test_no_cap_of_ours_cuts_thinking_and_sampling_is_the_providers(use, mock, who):
    def thinker(seen):
        return Say(thinking="Hm", end="length") if seen.limit and seen.limit < 1300 else None

    mock.rule, mock.thinking = thinker, "Let me see. " * 500
    assert use(*who).works().chat(max_tokens=16).text == "OK"
    assert not any("temperature" in seen.text for seen in mock.requests)


@each_api
def test_thinking_goes_back_with_the_tools_results(use, mock, who):
    state = SIGNATURE if who in (GPT, CLAUDE, GEMINI) else '"reasoning_content": "Let me see."'
    mock.thinking = "Let me see."
    mock.rule = lambda seen: is_second_turn(seen) and state not in seen.text and refusal(400, "Pass it back.")
    assert not use(*who).works().said and len(mock.requests) == 3


@each_api
def test_a_filtered_reply_fails_and_keeps_its_half_sentence(use, mock, who):
    mock.rule = lambda seen: Say("The way to", end="filter")
    error = use(*who).fails("filtered or refused")
    assert (error.result, error.retryable, len(mock.requests)) == ("The way to", False, 2)


@each_api
def test_a_cut_reply_says_so_and_a_cut_call_does_not_run(use, mock, who):
    mock.rule = lambda seen: Say("The way to", end="length")
    assert use(*who).chat().truncated
    mock.rule = lambda seen: Say(calls=[("weather", {})], end="length")
    use(*who).fails("token limit")


@each_api
def test_a_stream_that_just_stops_is_not_whole(use, mock, who):
    mock.rule = lambda seen: Say("The way to", end=None)
    use(*who, retries=0).fails("broke off")


@each_api
def test_tags_and_line_separators_in_an_answer_stay(use, mock, who):
    text = "Models write <think>like this</think> and <|im_end|>.\u2028Next\x85line."
    mock.rule = lambda seen: Say(text)
    assert use(*who).chat(text=text).text == text
    assert text in mock.requests[0].text


@each_api
def test_headers_and_extra_body_are_sent(use, mock, who):
    use(*who, headers={"X-Team": "blue"}, extra_body={"labels": {"a": 1}}).works()
    assert all((seen.headers["x-team"], seen.body["labels"]) == ("blue", {"a": 1}) for seen in mock.requests)


@pytest.mark.parametrize(
    ("who", "level", "sent"),
    [
        (GPT, "high", '"effort": "high"'),
        (CLAUDE, "high", '"effort": "high"'),
        (GEMINI, "low", '"LOW"'),
        (DEEPSEEK, "none", '"thinking": {"type": "disabled"}'),
        (("", "m"), "low", '"reasoning_effort": "low"'),
        (("azure", "my-deployment"), "low", '"reasoning_effort": "low"'),
    ],
)
def test_reasoning_is_put_in_the_providers_words(use, mock, who, level, sent):
    use(*who, reasoning=level).works()
    assert all(sent in seen.text for seen in mock.requests)


@pytest.mark.parametrize("who", [GPT, CLAUDE, GEMINI, DEEPSEEK])
def test_the_library_knows_context_sizes_and_prices(use, who):
    user = use(*who)
    user.chat()
    [call] = user.calls
    assert (call.prompt_tokens, call.cached_tokens, call.completion_tokens) == (READ, CACHED, WRITTEN)
    assert user.context >= 200_000 and 0 < call.cost == user.llm.usage.cost < 0.01


def test_an_unknown_hosts_price_is_unknown_unless_given(use):
    user = use("", "deepseek-v4-pro")
    user.chat()
    assert (user.calls[0].cost, user.llm.usage.unpriced, user.context) == (None, 1, 1_000_000)
    user = use(prices={"input": 2, "cached": 1, "output": 10})
    user.chat()
    assert user.llm.usage.cost == pytest.approx(0.0026)


@pytest.mark.parametrize(
    ("provider", "path", "page"),
    [
        ("anthropic", "/v1/models", {"data": [{"id": "m", "max_input_tokens": 777_000}]}),
        ("gemini", "/v1beta/models", {"models": [{"name": "models/m", "inputTokenLimit": 777_000}]}),
        ("groq", "/v1/models", {"data": [{"id": "m", "context_window": 777_000}]}),
        (
            "",
            "/api/v0/models",
            {"data": [{"id": "m", "max_context_length": 9, "loaded_context_length": 777_000}]},
        ),
    ],
    ids=["anthropic", "gemini", "groq", "lm-studio"],
)
def test_the_server_states_the_context_size(use, mock, provider, path, page):
    mock.pages[path] = page
    assert use(provider).works().context == 777_000
    assert all(KEY in str(seen.headers) for seen in mock.probes)


@pytest.mark.parametrize("who", [("openai-chat", "gpt-5.2"), ("", "m")])
def test_openai_reasoning_models_refuse_max_tokens_and_temperature(use, mock, who):
    mock.rule = lambda seen: {"max_tokens", "temperature"} & seen.body.keys() and refusal(400, "Unsupported.")
    use(*who, max_tokens=9000, temperature=0.2).works()
    assert mock.requests[-1].body["max_completion_tokens"] == 9000


def test_openai_refuses_a_limit_that_is_too_small(use, mock):
    mock.rule = lambda seen: seen.limit and refusal(400, "Could not finish because max_tokens was reached.")
    assert use("openai-chat", "gpt-5.2").works().chat(max_tokens=16).text == "OK"
    use("openai-chat", "gpt-5.2", max_tokens=16).fails("max_tokens was reached")


def test_openai_takes_tools_on_chat_completions_only_without_reasoning(use, mock):
    def rule(seen):
        if "chat" in seen.path and seen.tools and seen.body.get("reasoning_effort") != "none":
            return refusal(400, "Function tools with reasoning_effort are not supported.")

    mock.rule = rule
    assert not use("openai", "gpt-5.6").works().said
    assert not use("", "gpt-5.6", reasoning="none").works().said
    assert "refuses tools" in use("", "gpt-5.6").works().said[0]


@pytest.mark.parametrize("who", [GPT, ("openai-chat", "gpt-5.2"), ("", "m")])
def test_openai_gets_strict_schemas_only_where_they_fit_and_arrays_with_items(use, mock, who):
    user = use(*who).works()
    user.chat(schema=VERDICT)
    planning, calling, _, judging = mock.requests
    assert '"strict": true' in judging.text and '"strict": true' not in planning.text + calling.text
    assert "items" in calling.tools[0]["parameters"]["properties"]["days"]


def test_openai_has_some_models_only_on_responses(use, mock):
    mock.rule = lambda seen: (
        "chat" in seen.path and refusal(404, "This model is only supported in v1/responses.")
    )
    use("openai", "gpt-5-pro").works()
    assert mock.requests[0].body["store"] is False
    assert "ollama" not in str(use("", "gpt-5-pro").fails('provider = "openai"'))


def test_openai_refusals_fail(use, mock):
    mock.rule = lambda seen: [chunk(refusal="I cannot help."), chunk("stop")]
    use("openai-chat", "gpt-5.2").fails("filtered or refused .I cannot help")


@pytest.mark.parametrize(
    ("provider", "path", "reached"),
    [
        ("azure", "", "/openai/v1/chat/completions"),
        ("azure", "?api-version=2024-10-21", "/openai/deployments/m/chat/completions?api-version=2024-10-21"),
        (
            "",
            "/openai/deployments/d/chat/completions?api-version=1",
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
    ],
)
def test_azure_addresses(use, mock, provider, path, reached):
    mock.rule = lambda seen: [chunk() | {"choices": [], "prompt_filter_results": []}, *chat(usual(seen))]
    use(provider, path=path).works()
    assert {seen.path for seen in mock.requests} == {reached}
    assert ("api-version" in path) == (mock.requests[0].headers.get("api-key") == KEY)


def test_anthropics_compatible_endpoint_takes_only_strict_schemas(use, mock):
    def rule(seen):
        if "temperature" in seen.body or (seen.format and '"strict": true' not in seen.text):
            return refusal(400, "Not supported.")

    mock.rule = rule
    user = use("", CLAUDE[1]).works()

    async def later():
        await user.plan()
        mock.requests.clear()
        await user.plan()
        await user.ask(schema=VERDICT)

    asyncio.run(later())
    assert [seen.format for seen in mock.requests] == [None, "json_schema"]


def test_anthropic_caches_a_conversation_that_only_grows(use, mock):
    user = use(*CLAUDE).works()
    assert all("cache_control" in seen.text for seen in mock.requests)
    opening = [{"role": "system", "content": "The rules."}, *HELLO]
    reply = asyncio.run(user.llm.chat(opening, schema={"type": "object"}))
    asyncio.run(user.llm.chat([*opening, reply.message(), *HELLO]))
    user.chat(schema=VERDICT)
    first, later, strict = mock.requests[3:]
    assert first.body["system"] == later.body["system"] and "cache_control" in first.body["system"][-1]
    assert "JSON only" in first.text and strict.body["output_config"]["format"]["schema"] == VERDICT


def test_geminis_compatible_endpoint_wants_its_signature_back(use, mock):
    extra = {"google": {"thought_signature": SIGNATURE}}

    def rule(seen):
        if is_second_turn(seen):
            return SIGNATURE not in seen.text and refusal(400, "A function call lacks its thought_signature.")
        piece = call_piece("weather", {"city": "Oslo"}, id="a", extra_content=extra)
        return seen.tools and [chunk(tool_calls=[piece]), chunk("stop")]

    mock.rule = rule
    assert not use("", GEMINI[1]).works().said and len(mock.requests) == 3


@pytest.mark.parametrize("provider", ["", "openrouter"])
@pytest.mark.parametrize("fields", [{"index": 0}, {}, {"index": 0, "id": "same"}], ids=str)
def test_parallel_calls_that_share_an_index_stay_apart(use, mock, provider, fields):
    calls = [("read", {"path": "a"}), ("delete", {"path": "b"}), ("delete", {"path": "c"})]
    events = [*(chunk(tool_calls=[call_piece(*call, **fields)]) for call in calls), chunk("stop")]
    mock.rule = lambda seen: seen.tools and not is_second_turn(seen) and events
    use(provider, "google/gemini-3-pro").works(calls)
    assert len({each["tool_call_id"] for each in mock.requests[-1].body["messages"][-3:]}) == 3


@pytest.mark.parametrize("provider", ["gemini", ""])
def test_gemini_names_its_wait_and_its_daily_quota_in_the_body(use, mock, provider):
    def exhausted(detail):
        error = {"code": 429, "message": "Too much.", "status": "RESOURCE_EXHAUSTED", "details": [detail]}
        return Refusal(429, {"error": error} if provider else [{"error": error}])

    mock.rule = once(exhausted({"retryDelay": "0.05s"}))
    assert use(provider, GEMINI[1]).works().said[0].endswith("(HTTP 429: Too much). Waiting 0 s.")
    mock.rule = lambda seen: exhausted({"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]})
    use(provider, GEMINI[1]).fails(r"is spent \(Too much\)")
    assert len(mock.requests) == 8


def test_gemini_refuses_a_large_schema(use, mock):
    error = {"code": 400, "message": "The schema has too many states.", "status": "INVALID_ARGUMENT"}
    mock.rule = lambda seen: "responseJsonSchema" in seen.text and Refusal(400, {"error": error})
    use(*GEMINI).works()
    assert mock.requests[1].body["generationConfig"]["responseMimeType"] == "application/json"


@pytest.mark.parametrize(("provider", "requests"), [("deepseek", 3), ("", 5)])
def test_deepseek_takes_only_json_mode_with_the_word_json(use, mock, provider, requests):
    mock.rule = lambda seen: seen.format == "json_schema" and refusal(400, "This type is unavailable now.")
    use(provider, DEEPSEEK[1]).works()
    assert len(mock.requests) == requests
    assert mock.requests[-3].format == "json_object" and "JSON only" in mock.requests[-3].text


def test_kimi_wants_its_reasoning_back_and_temperature_1(use, mock):
    def rule(seen):
        if seen.body.get("temperature", 1) != 1 or (is_second_turn(seen) and "Let me see." not in seen.text):
            return refusal(400, "Invalid request.")

    mock.rule, mock.thinking = rule, "Let me see."
    assert not use("kimi", "kimi-k2.5").works().said


def test_dashscopes_too_long_error_is_quoted_with_the_fix(use, mock):
    mock.rule = lambda seen: refusal(
        400, "Range of input length should be [1, 30720]", code="invalid_parameter_error"
    )
    assert not use("qwen", "qwen-max").fails(r"30720.*lower `context`").retryable


def test_openrouter_has_comments_and_errors_within_a_stream(use, mock):
    mock.rule = lambda seen: [": OPENROUTER PROCESSING", *chat(usual(seen))]
    use("openrouter", "openai/gpt-5.2").works()
    error = {"code": 400, "message": "This endpoint's maximum context length is 8192 tokens."}
    mock.rule = lambda seen: [": OPENROUTER PROCESSING", chunk("error") | {"error": error}]
    assert not use("openrouter", "openai/gpt-5.2").fails("too long").retryable
    assert len(mock.requests) == 5


def test_groqs_model_is_told_of_its_bad_tool_call(use, mock):
    error = {
        "message": "missing properties: 'city'",
        "type": "invalid_request_error",
        "code": "tool_use_failed",
    }

    def rule(seen):
        return (
            seen.tools and not is_second_turn(seen) and "missing prop" not in seen.text and [{"error": error}]
        )

    mock.rule = rule
    use("groq").works()
    assert len(mock.requests) == 4


def test_groq_counts_a_limit_against_tokens_per_minute(use, mock):
    too_large = refusal(413, "Request too large on tokens per minute: Limit 8000", code="rate_limit_exceeded")
    mock.rule = lambda seen: seen.limit and too_large
    assert use("groq").works().chat(max_tokens=4096).text == "OK"
    mock.rule = lambda seen: too_large
    use("groq").fails("over your plan's tokens per minute")


def test_mistral_streams_parts_and_takes_only_ids_of_nine_characters(use, mock):
    def rule(seen):
        ids = [each["tool_call_id"] for each in seen.body["messages"] if each["role"] == "tool"]
        if not all(len(id) == 9 and id.isalnum() for id in ids):
            return refusal(400, "Tool call id must be a-z, A-Z, 0-9, with a length of 9.")
        text = usual(seen).text or '{"name": "weather", "arguments": {"city": "Oslo"}}'
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
        return [chunk(content=[thought]), chunk("stop", content=[{"type": "text", "text": text}])]

    mock.rule = rule
    assert not use("mistral", "magistral-medium-latest").works().said and len(mock.requests) == 3


def test_vllm_without_a_tool_parser_gets_tools_in_the_prompt(use, mock):
    mock.rule = lambda seen: seen.tools and refusal(400, '"auto" choice requires --enable-auto-choice')
    use().works()
    assert sum(bool(seen.tools) for seen in mock.requests) == 2


def as_ollama(mock, architecture, **facts):
    info = {"general.architecture": architecture, f"{architecture}.context_length": 131_072}
    mock.pages["/api/version"] = {"version": "0.24.0"}
    mock.pages["/api/show"] = {"model_info": info, "capabilities": ["tools", "thinking"], **facts}


@pytest.mark.parametrize(
    ("architecture", "reasoning", "think"),
    [("gptoss", None, None), ("gptoss", False, "low"), ("gptoss", "high", "high"), ("qwen3", False, False)],
)
def test_ollamas_models_think_as_they_can(use, mock, architecture, reasoning, think):
    as_ollama(mock, architecture)
    mock.thinking = "Let me\x85see."
    user = use(reasoning=reasoning).works()
    assert {seen.body.get("think") for seen in mock.requests} == {think}
    assert mock.requests[-1].body["messages"][2]["thinking"] == mock.thinking
    assert [call.cost for call in user.calls] == [0, 0, 0]


def test_ollamas_cloud_models_get_the_schema_in_the_prompt(use, mock):
    as_ollama(mock, "qwen3", remote_host="https://cloud.test")
    user = use().works()
    mock.rule = lambda seen: Say('{"met": true}' if '\\"met\\"' in seen.text else "Yes.")
    assert asyncio.run(user.llm.json(HELLO, VERDICT)) == {"met": True}
    assert (user.calls[-1].cost, user.context) == (None, 131_072)


def test_a_socks_proxy_in_the_environment_does_not_break_a_local_model(use, mock, monkeypatch):
    monkeypatch.setenv("all_proxy", mock.url.replace("http", "socks5"))
    assert len(use().works().calls) == 3


@pytest.mark.parametrize("who", [GPT, CLAUDE, GEMINI, ("", "m")])
def test_a_key_follows_no_redirect_and_shows_in_no_record(use, mock, who):
    mock.rule = lambda seen: Refusal(307, {}, {"location": f"{mock.url}/elsewhere"})
    with pytest.raises(ModelError):
        use(*who, retries=0).chat()
    assert not any("elsewhere" in seen.path for seen in mock.probes)
    mock.rule = lambda seen: refusal(401, f"Wrong key {KEY}", code=401)
    user = use(*who)
    assert KEY not in str(user.fails("refused the key")) + str(user.calls)


def test_one_passing_refusal_turns_nothing_off(use, mock):
    mock.rule = once(refusal(400, "Upstream hiccup."))
    user = use()
    assert asyncio.run(user.loop())[1] == f"It is {RESULT}."
    assert all(seen.tools for seen in mock.requests) and not user.said


def test_a_refused_part_is_named_before_the_text(use, mock):
    mock.rule = lambda seen: refusal(400, "No.") if "temperature" in seen.body else None
    user = use(temperature=0.2)
    user.chat(on_text=user.said.append)
    assert "refuses temperature" in user.said[0] and user.said[1:] == ["OK"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("reasoning", [None, "high"])
@pytest.mark.parametrize(
    "who", [GPT, CLAUDE, GEMINI, ("anthropic", "claude-haiku-4-5"), ("openai-chat", "gpt-5"), ("", "m")]
)
def test_temperature_is_sent_or_said_to_be_left_out(use, mock, who, reasoning):
    user = use(*who, temperature=0.2, reasoning=reasoning).works()
    is_sent = "temperature" in mock.requests[-1].text
    assert len([each for each in user.said if "`temperature`" in each]) == (0 if is_sent else 1)
    assert "temperature" not in str([seen.headers for seen in mock.requests])


def test_gemini_on_this_machine_works_whatever_the_proxy(use, mock, monkeypatch):
    monkeypatch.setenv("all_proxy", mock.url.replace("http", "socks"))
    use(*GEMINI).works()


@pytest.mark.parametrize("who", [GPT, CLAUDE, GEMINI, ("", "m")])
def test_a_lone_closing_tag_in_an_answer_loses_no_text(use, mock, who):
    text = "Close the block so:\n</think>\nThen write the answer."
    mock.rule = lambda seen: Say(text)
    assert use(*who).chat().text == use(*who).chat(tools=[{"name": "f"}]).text == text


def test_a_model_whose_template_opens_its_thinking_has_it_dropped(use, mock):
    text, user = "Hm.\n</think>\n\nYes.", use("", "DeepSeek-R1-Distill-Qwen-7B")
    mock.rule = lambda seen: Say(text)
    assert user.chat().text == "Yes."
    mock.rule = lambda seen: Say(text, thinking="The server keeps this apart.")
    assert user.chat().text == text
